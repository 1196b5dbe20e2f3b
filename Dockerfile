# Debian, not Alpine: Deno has no build for musl.
FROM python:3.13-slim

WORKDIR /src
COPY requirements.txt ./
RUN python -m pip install --no-cache-dir --require-hashes --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY sandbox sandbox
COPY server server
COPY workspaces workspaces
RUN python -m pip install --no-cache-dir --no-deps .

RUN useradd --uid 10001 --home-dir /home/tinsmith --create-home tinsmith
USER 10001
WORKDIR /home/tinsmith
VOLUME /home/tinsmith

# TINSMITH_ALLOW lists the hosts that any workspace may reach, with commas between them.
ENV TINSMITH_HOME=/home/tinsmith TINSMITH_ALLOW=""
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["tinsmith", "serve", "--host", "0.0.0.0"]
