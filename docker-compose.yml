# The relay, PostgreSQL and HTTPS. See docs/guides/relay.md.
#   BECKON_DOMAIN=beckon.example.com docker compose up
services:
  relay:
    build: .
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy
    environment:
      BECKON_DOMAIN: ${BECKON_DOMAIN:?set it to the name that points at this machine}
      # Only these two containers are on that network.
      BECKON_DATABASE_URL: postgres://beckon@database:5432/beckon?sslmode=disable
      BECKON_DATABASE_PASSWORD_FILE: /secrets/password
    ports:
      - "443:8787"
    volumes:
      - secrets:/secrets:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, beckon-relay, health]
      interval: 10s
      timeout: 5s
      start_period: 2m

  database:
    image: postgres:17-bookworm
    restart: unless-stopped
    # The first start makes the password. Only these two containers can read it.
    entrypoint:
      - sh
      - -ec
      - |
        if [ ! -s "$$POSTGRES_PASSWORD_FILE" ]; then
          od -An -N32 -tx1 /dev/urandom | tr -d ' \n' > "$$POSTGRES_PASSWORD_FILE"
          chmod 0444 "$$POSTGRES_PASSWORD_FILE"
        fi
        exec docker-entrypoint.sh postgres
    environment:
      POSTGRES_USER: beckon
      POSTGRES_DB: beckon
      POSTGRES_PASSWORD_FILE: /secrets/password
    volumes:
      - secrets:/secrets
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the image's temporary server does not offer while it sets the database up.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, beckon]
      interval: 2s
      timeout: 5s
      start_period: 1m

volumes:
  database:
  secrets:
