site_name: chatomon
site_description: Guardrails for chat agents that do not leak.
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/chatomon-core/src]
          options:
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - index.md
  - tutorial.md
  - concepts.md
  - promises.md
  - writing-an-orbital.md
  - streaming.md
  - policy-files.md
  - Built-in orbitals:
      - orbitals/index.md
      - orbitals/limits.md
      - orbitals/pii.md
      - orbitals/reversible-masking.md
      - orbitals/secrets.md
      - orbitals/words-and-patterns.md
      - orbitals/links.md
      - orbitals/invisible-text.md
      - orbitals/tool-policy.md
      - orbitals/provenance.md
      - orbitals/prompt-leak.md
      - orbitals/judge.md
      - orbitals/topic.md
      - orbitals/injection.md
      - orbitals/harm.md
      - orbitals/classifier.md
      - local-model.md
  - Frameworks:
      - frameworks/pydantic-ai.md
      - frameworks/langchain.md
      - frameworks/langgraph.md
      - frameworks/maf.md
      - frameworks/adk.md
      - frameworks/openai.md
      - mcp.md
      - conformance.md
      - writing-a-connector.md
  - In production:
      - audit.md
      - testing.md
      - evaluation.md
      - studio.md
      - deployment.md
      - gateway.md
      - benchmarks.md
      - measurements.md
      - comparison.md
  - reference.md
  - architecture.md
