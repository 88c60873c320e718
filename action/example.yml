# In your own workflow, replace `./` with OWNER/kimi-companion@TAG.
name: Review

on: pull_request

permissions:
  contents: read
  pull-requests: write
  security-events: write

jobs:
  review:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: ./
        with:
          api-key: ${{ secrets.MOONSHOT_API_KEY }}
          model: ${{ vars.KIMI_MODEL_NAME }}
          fail-on: high
          upload-sarif: true
