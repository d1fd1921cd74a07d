import asyncio

from chatomon.vault import RedisVault


async def test_more_calls_than_connections_wait_for_a_slow_server(redis_url):
    vault = RedisVault(redis_url)
    vault.client.client_pause(1000)
    salts = await asyncio.gather(*(vault.call(vault.salt, str(n)) for n in range(150)))
    assert len(set(salts)) == 150
