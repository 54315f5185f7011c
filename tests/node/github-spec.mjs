// Holds the GitHub stand-in's exchanges against GitHub's OpenAPI description and GraphQL schema.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import process from "node:process";
import { URL } from "node:url";

import { Ajv } from "ajv";
import { buildClientSchema, graphqlSync } from "graphql";

/**
 * @param {string | URL} path
 * @param {(this: any, key: string, value: any) => any} [reviver]
 */
const read = (path, reviver) => JSON.parse(readFileSync(path, "utf8"), reviver);
/** @param {string} path */
const installed = (path) => new URL(`node_modules/@octokit/${path}`, import.meta.url);

// OpenAPI lets `nullable` stand where JSON Schema's validators want a `type` beside it.
const spec = read(installed("openapi/generated/api.github.com.json"), (_, value) => {
  if (value?.nullable === undefined || value.type) return value;
  const { nullable, ...rest } = value;
  return nullable === true ? { anyOf: [rest, { type: "null" }] } : rest;
});
const schema = buildClientSchema(read(installed("graphql-schema/schema.json")));

const options = { strict: false, validateFormats: false, validateSchema: false, code: { optimize: false } };
const [exact, fromText] = [new Ajv(options), new Ajv({ ...options, coerceTypes: true })];
const components = { schemas: spec.components.schemas };
/** @type {Map<object, import("ajv").ValidateFunction>} */
const compiled = new Map();

/** @param {any} object */
const resolved = (object) =>
  object?.$ref?.split("/").slice(1).reduce((/** @type {any} */ at, /** @type {string} */ key) => at[key], spec) ?? object;

/**
 * @param {string} what
 * @param {any} shape
 * @param {unknown} value
 */
function check(what, shape, value, ajv = exact) {
  const validate = compiled.get(shape) ?? ajv.compile(ajv === exact ? { ...shape, components } : resolved(shape));
  compiled.set(shape, validate);
  assert(validate(value), `${what}: ${ajv.errorsText(validate.errors)}`);
}

const routes = Object.keys(spec.paths)
  .sort((one, other) => one.split("{").length - other.split("{").length)
  .map((template) => ({ template, pattern: new RegExp(`^${template.replace(/\{.*?\}/g, "[^/]+")}$`) }));

const exchanges = read(process.argv[2]);
assert(exchanges.length > 0, "there is nothing to check");
for (const { method, path, query, headers, body, status, reply } of exchanges) {
  if (path === "graphql") {
    const result = graphqlSync({ schema, source: body.query, variableValues: body.variables, rootValue: reply });
    assert.deepEqual(JSON.parse(JSON.stringify(result)), { data: reply });
    continue;
  }
  const what = `${method} ${path}`;
  const operation = spec.paths[routes.find(({ pattern }) => pattern.test(path))?.template ?? ""]?.[method.toLowerCase()];
  assert(operation, `${what} is no endpoint`);
  assert.equal(headers["x-github-api-version"], "2022-11-28");
  for (const [name, value] of Object.entries(query)) {
    const parameter = operation.parameters.map(resolved).find((/** @type {any} */ known) => known.name === name);
    assert.equal(parameter?.in, "query", `${what} takes no ${name}`);
    check(`${what}?${name}`, parameter.schema, value, fromText);
  }
  if (body !== null) check(`the body of ${what}`, operation.requestBody.content["application/json"].schema, body);
  const response = resolved(operation.responses[status]);
  assert(response, `${what} never answers ${status}`);
  check(`the reply to ${what}`, response.content["application/json"].schema, reply);
}
