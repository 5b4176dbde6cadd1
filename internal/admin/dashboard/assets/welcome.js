import { root } from "./api.js";
import { h } from "./dom.js";
import { heading } from "./parts.js";

const registration = `{"instance": {"app": "hello", "instanceId": "hello-1", "status": "UP",
       "hostName": "localhost", "ipAddr": "127.0.0.1", "dataCenterInfo": {"name": "MyOwn"},
       "port": {"$": 8080, "@enabled": true}}}`;

/** @param {string} title @param {string} text @param {string} code */
const way = (title, text, code) => h("section.card.way", {}, h("h2", {}, title), h("p.note", {}, text), h("pre", { tabIndex: 0 }, code));

/** The page of a server with nothing registered. @param {Status} status */
export function welcome({ caller }) {
  const needsToken = Boolean(caller.name) || !caller.mayRegister;
  const zone = needsToken ? root.replace("://", () => "://hello:${ROLLCALL_TOKEN}@") : root;
  return h("div.welcome", {},
    heading("No service has registered yet", "Point any Eureka client at this server, and it shows up here."),
    needsToken && way("First, make a token", "This server asks for credentials. Add the entry that this prints to its config file, and export the token as ROLLCALL_TOKEN:",
      "rollcall credential hello --role read,register"),
    way("From Spring Boot", "In application.yml:", `eureka:\n  client:\n    service-url:\n      defaultZone: ${zone}eureka/`),
    way("From any other program", `The agent ${needsToken ? "reads ROLLCALL_TOKEN, " : ""}registers it, and sends its heartbeats for as long as it runs:`,
      `rollcall agent --server ${root.slice(0, -1)} --app hello --port 8080`),
    way("By hand", "With no heartbeats, this lease runs out after 90 seconds:",
      `curl ${root}eureka/apps/hello -H 'Content-Type: application/json' \\\n${needsToken ? `  -H "Authorization: Bearer $ROLLCALL_TOKEN" \\\n` : ""}  -d '${registration}'`));
}
