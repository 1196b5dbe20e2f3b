# Three replicas on one Postgres, behind a load balancer. docs/deploy.md explains it.
name: tinsmith

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: ["postgres", "-c", "max_connections=200"]
    environment:
      POSTGRES_USER: tinsmith
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it, for example from `openssl rand -hex 24`}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "tinsmith"]
      interval: 5s

  tinsmith:
    build: .
    deploy:
      replicas: 3
    # A replica that its peers have given up exits, and must be started afresh.
    restart: unless-stopped
    stop_grace_period: 60s
    cap_drop: [ALL]
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      TINSMITH_DATABASE_URL: postgresql://tinsmith:${POSTGRES_PASSWORD}@postgres/tinsmith
      TINSMITH_TOKEN: ${TINSMITH_TOKEN:?Set it, for example from `openssl rand -hex 24`}
      TINSMITH_SECRET_KEY: ${TINSMITH_SECRET_KEY:?Set it, for example from `openssl rand -hex 24`}
      TINSMITH_PUBLIC_URL: ${TINSMITH_PUBLIC_URL:-http://localhost:8000}
      TINSMITH_ALLOW: ${TINSMITH_ALLOW:-}
      TINSMITH_MODEL: ${TINSMITH_MODEL:-}
    env_file:
      - path: tinsmith.env # model keys, and the workspaces' secrets
        required: false
    volumes:
      - home:/home/tinsmith

  balancer:
    image: caddy:2
    restart: unless-stopped
    depends_on: [tinsmith]
    ports:
      - 127.0.0.1:8000:8000
    configs:
      - source: caddyfile
        target: /etc/caddy/Caddyfile

configs:
  caddyfile:
    content: |
      :8000 {
        reverse_proxy {
          dynamic a tinsmith 8000 {
            refresh 5s
          }
          lb_try_duration 10s
        }
      }

volumes:
  database:
  home:
