// Prints the method and path of every request that Gitbeaker can make, by calling each of its methods with a
// recorder in place of the network. Its paths are put together in code, so they cannot be read from the text.
// Usage: node gitlab_calls.cjs PACKAGE_FOLDER

const { readFileSync } = require("node:fs");
const { compileFunction } = require("node:vm");

const folder = process.argv[2];
const requests = new Set();
let recorded = 0;

class BaseResource {
    headers = { "job-token": "sample" };

    constructor({ prefixUrl = "" }) {
        const record = (method) => async (path) => {
            const whole = decodeURIComponent(decodeURIComponent(`/${prefixUrl}/${path}`)).replace(/\/+/g, "/");
            requests.add(`${method.toUpperCase()} ${whole}`);
            recorded++;
            return { body: {}, headers: {} };
        };
        this.requester = Object.fromEntries(["get", "post", "put", "patch", "delete"].map((m) => [m, record(m)]));
    }
}

// Its dependencies only shape bodies and queries, which are not needed here.
const dependencies = {
    "@gitbeaker/requester-utils": { BaseResource },
    xcase: { decamelizeKeys: (value) => value, camelizeKeys: (value) => value },
    qs: { stringify: () => "" },
};
const client = {};
compileFunction(readFileSync(`${folder}/dist/index.js`, "utf8"), ["exports", "require"])(
    client, (name) => dependencies[name]);

// An option such as projectId can choose another route, so each is tried alone and with each owner.
function optionSets(method) {
    const code = method.toString();
    const unpacked = [...code.matchAll(/\{([^{}]*)\.\.\.\w+\s*\}/g)].flatMap((found) => found[1].match(/\w+/g) ?? []);
    const used = [...code.matchAll(/options\??\.(\w+)/g)].map((found) => found[1]);
    const owners = [{}, { projectId: "{projectId}" }, { groupId: "{groupId}" }];
    return owners.flatMap((owner) => [owner, ...[...unpacked, ...used].map((name) => ({ ...owner, [name]: `{${name}}` }))]);
}

function sample(name) {
    if (name === "content") return new Blob([]);
    const isFile = ["avatar", "chart", "file", "metadata", "metricImage", "packageFile"].includes(name);
    return isFile ? { content: new Blob([]), filename: "{filename}" } : `{${name}}`;
}

// Many resources inherit their methods, and one that overrides a method hides the inherited one.
function methodNames(prototype) {
    if (prototype === BaseResource.prototype) return [];
    const own = Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor");
    return [...new Set([...own, ...methodNames(Object.getPrototypeOf(prototype))])];
}

function namesBeforeOptions(method) {
    const [, list] = method.toString().match(/\(([^{)]*)/);
    return (list.match(/\w+/g) ?? []).filter((name) => name !== "options");
}

async function main() {
    for (const [kind, Resource] of Object.entries(client)) {
        if (kind === "Gitlab" || !(Resource.prototype instanceof BaseResource)) continue;
        const resource = new Resource({});
        for (const name of methodNames(Resource.prototype)) {
            const args = namesBeforeOptions(resource[name]);
            const before = recorded;
            let failure;
            for (const options of optionSets(resource[name])) {
                try {
                    await resource[name](...args.map(sample), options);
                } catch (error) {
                    failure = error; // Some methods insist on one of their options.
                }
            }
            if (recorded === before) {
                console.error(`${kind}.${name} made no request: ${failure}`);
                process.exitCode = 1;
            }
        }
    }
    console.log([...requests].sort().join("\n"));
}

main();
