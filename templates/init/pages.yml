# Publishes the site on each push to main. In the repository's settings:
#   - under Pages, choose GitHub Actions as the source;
#   - under Actions variables, set EVALREPORT_SOURCE to what you gave pip to install evalreport,
#     such as a git+https address with a commit.
name: Publish reports

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - name: Install evalreport
        env:
          SOURCE: ${{ vars.EVALREPORT_SOURCE }}
        run: pip install "${SOURCE:?set the repository variable EVALREPORT_SOURCE}"
      - run: evalreport build
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
