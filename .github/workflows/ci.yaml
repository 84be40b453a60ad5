name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      - name: Let the tests reach the pods of kind's one node
        run: |
          docker network create kind --subnet 172.30.0.0/24 --gateway 172.30.0.1
          sudo ip route add 10.244.0.0/16 via 172.30.0.2
      - run: .ci/run

  sql-server:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    services:
      sql:
        image: mcr.microsoft.com/mssql/server:2022-latest
        env: {ACCEPT_EULA: "Y", MSSQL_SA_PASSWORD: Only-for-tests-1}
        ports: ["1433:1433"]
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95
      - run: make conformance
        env:
          TRANSPORT: SQLServer
          CONNECTION_STRING: Server=localhost;Database=tempdb;User ID=sa;Password=Only-for-tests-1;TrustServerCertificate=True

  service-bus:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    services:
      sql:
        image: mcr.microsoft.com/mssql/server:2022-latest
        env: {ACCEPT_EULA: "Y", MSSQL_SA_PASSWORD: Only-for-tests-1}
      emulator:
        image: mcr.microsoft.com/azure-messaging/servicebus-emulator:latest
        env: {ACCEPT_EULA: "Y", MSSQL_SA_PASSWORD: Only-for-tests-1, SQL_SERVER: sql, SQL_WAIT_INTERVAL: 60}
        ports: ["5672:5672", "5300:5300"]
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95
      - run: make conformance
        env:
          TRANSPORT: NetStandardAzureServiceBus
          CONNECTION_STRING: Endpoint=sb://localhost;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=SAS_KEY_VALUE;UseDevelopmentEmulator=true

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      RUNBOOK_URL: ${{ github.server_url }}/${{ github.repository }}/blob/${{ github.ref_name }}/docs/runbook.md
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid audit-worker | sed 's/.*[#@]//')"
      - name: Build and publish
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          make dist REPOSITORY="$repository"
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy docker-archive:target/dist/image.tar "docker://$repository:${GITHUB_REF_NAME#v}"
          gh release create "$GITHUB_REF_NAME" --generate-notes target/dist/*
