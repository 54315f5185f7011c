// Prints what a JSON Schema finds wrong with each of a list of values, one line for each.
import { readFileSync } from "node:fs";
import process from "node:process";

import { Ajv } from "ajv";

const [schema, values] = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path, "utf8")));
const ajv = new Ajv({ allowUnionTypes: true, strictRequired: false });
const validate = ajv.compile(schema);
for (const value of values) process.stdout.write(`${validate(value) ? "valid" : ajv.errorsText(validate.errors)}\n`);
