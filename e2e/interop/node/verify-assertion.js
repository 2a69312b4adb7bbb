// Verifies a JWT as a Node upstream would, and prints its claims.
import { createRemoteJWKSet, jwtVerify } from "jose";

const [issuer, audience, token] = process.argv.slice(2);
const keys = createRemoteJWKSet(new URL(`${issuer}/jwks`), { timeoutDuration: 60_000 });
const { payload } = await jwtVerify(token, keys, { issuer, audience, algorithms: ["EdDSA"], maxTokenAge: "5m" });
console.log(JSON.stringify(payload));
