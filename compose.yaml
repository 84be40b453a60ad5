# One worker with its broker, its database and sample traffic, for a first look on any system that has Docker.
#
#   docker compose up --build        then open http://localhost:44444
#   docker compose down --volumes    removes it, with its data
#
# There is no Kubernetes here, so no operator and no scaling. Nothing is secured, so only this machine can connect.
name: auditorium

services:
  worker:
    build: .
    # The worker waits for the broker and the database by itself, and then creates its queues and indexes.
    command: [--setup-and-run]
    environment:
      TRANSPORTTYPE: RabbitMQ.QuorumConventionalRouting
      CONNECTIONSTRING: host=rabbitmq;username=audit;password=audit
      DATABASE_CONNECTIONSTRING: mongodb://mongodb/audit
      LOGFORMAT: Text
    ports: ["127.0.0.1:44444:44444"]
    depends_on: [mongodb, rabbitmq]

  mongodb:
    image: mongo:8
    command: [--wiredTigerCacheSizeGB, "0.5"]
    # Its log would bury the worker's. `docker compose logs mongodb` shows it.
    attach: false

  # Your own endpoints can audit to it too, with host=localhost;username=audit;password=audit.
  rabbitmq:
    image: rabbitmq:4.2-management
    environment:
      RABBITMQ_DEFAULT_USER: audit
      RABBITMQ_DEFAULT_PASS: audit
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    attach: false

  # Ten messages a second, for an hour.
  traffic:
    image: python:3.13-alpine
    command: [python, /tests/compose/traffic.py, "http://rabbitmq:15672", "audit:audit"]
    environment:
      PYTHONPATH: /tests/bench
    volumes: ["./tests:/tests:ro"]
    # As the first process of its container, Python would ignore SIGTERM.
    init: true
    depends_on: [worker]
