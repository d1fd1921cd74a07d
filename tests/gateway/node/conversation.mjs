// Holds a streamed conversation with a tool through the gateway, and prints what it was shown.
// usage: node conversation.mjs BASE_URL KEY MESSAGE...
import OpenAI from "openai";

const [baseURL, apiKey, ...texts] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey, maxRetries: 0 });
const parcels = [];
const track = {
  name: "track",
  description: "Find a parcel.",
  parameters: { type: "object", properties: { parcel: { type: "string" } }, required: ["parcel"] },
  parse: JSON.parse,
  function: ({ parcel }) => {
    parcels.push(parcel);
    return "With the driver, sam@example.org";
  },
};

let messages = [];
const replies = [];
for (const content of texts) {
  const pieces = [];
  const runner = client.chat.completions
    .runTools({
      model: "gpt-5-mini",
      stream: true,
      messages: [...messages, { role: "user", content }],
      tools: [{ type: "function", function: track }],
    })
    .on("content", (piece) => pieces.push(piece));
  await runner.done();
  messages = runner.messages;
  replies.push(pieces);
}
console.log(JSON.stringify({ replies, parcels }));
