// Stands in for Azure Service Bus. Where its documentation leaves a doubt, this takes the harsher reading.
// usage: main.js AMQP_PORT TLS_PORT HTTP_PORT HTTPS_PORT CERTIFICATE_AND_KEY
const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");
const { WebSocketServer } = require("ws");
const { container, options } = require("./links");
const { answer } = require("./management");

const [amqpPort, tlsPort, httpPort, httpsPort, pemFile] = process.argv.slice(2);
const host = "127.0.0.1";
const pem = fs.readFileSync(pemFile);
const identity = { key: pem, cert: pem };

http.createServer(answer).listen(httpPort, host);
const server = https.createServer(identity, answer).listen(httpsPort, host);
const handleProtocols = (offered) => offered.has("amqp") && "amqp";
new WebSocketServer({ server, path: "/$servicebus/websocket/", handleProtocols }).on("connection", (socket) =>
  container.websocket_accept(socket, { ...options }),
);
container.listen({ ...options, ...identity, host, port: tlsPort, transport: "tls" });
container.listen({ ...options, host, port: amqpPort });
