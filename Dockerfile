# Caddy's official image, with mcp_auth from this checkout:
#
#   docker build -t caddy-mcp-auth .
#   docker run -p 80:80 -p 443:443 -v "$PWD/conf:/etc/caddy" -v caddy-data:/data caddy-mcp-auth
#
# conf/ holds the Caddyfile. Keep /data: Caddy's storage is there.
ARG CADDY=2.11.9

FROM caddy:${CADDY}-builder AS build
COPY . /src
# The image tells xcaddy its Caddy version. Without v0.0.0, xcaddy would look the module up online.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
	xcaddy build --with github.com/caddymcpauth/caddy-mcp-auth@v0.0.0=/src --output /usr/bin/caddy

FROM caddy:${CADDY}
COPY --from=build /usr/bin/caddy /usr/bin/caddy
