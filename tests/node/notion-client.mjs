// Drives the Notion stand-in with Notion's own client, whose types and helpers judge it.
import assert from "node:assert/strict";
import process from "node:process";

import { Client, LogLevel, collectPaginatedAPI, isFullDatabase, isFullDataSource, isFullPage } from "@notionhq/client";

const [baseUrl, auth, home] = process.argv.slice(2);
const options = { baseUrl, auth, notionVersion: "2026-03-11", logLevel: LogLevel.ERROR };
const notion = new Client(options);

/** @param {string} content */
const text = (content) => [{ text: { content } }];

const database = await notion.databases.create({
  parent: { type: "page_id", page_id: home },
  title: text("Tasks"),
  initial_data_source: { properties: { Name: { title: {} }, Status: { select: { options: [{ name: "Ready" }] } } } },
});
assert(isFullDatabase(database));
const data_source_id = database.data_sources[0].id;
assert.deepEqual(await notion.databases.retrieve({ database_id: database.id }), database);
await assert.rejects(notion.dataSources.retrieve({ data_source_id: database.id }), { code: "object_not_found" });
const source = await notion.dataSources.update({
  data_source_id,
  properties: { After: { relation: { data_source_id, type: "single_property", single_property: {} } } },
});
assert(isFullDataSource(source));

/** @param {string} title */
const create = (title) =>
  notion.pages.create({
    parent: { data_source_id },
    properties: { Name: { title: text(title) }, Status: { select: { name: "Ready" } } },
    children: [{ paragraph: { rich_text: text("One") } }],
  });
const ids = [];
for (const title of "abcdefg") ids.push((await create(title)).id);
await assert.rejects(create("🦀".repeat(1001)), { code: "validation_error" });

let rows;
do {
  rows = await collectPaginatedAPI(notion.dataSources.query, {
    data_source_id,
    filter: { property: "Status", select: { equals: "Ready" } },
    sorts: [{ timestamp: "created_time", direction: "ascending" }],
    filter_properties: ["title", "Status"],
  });
} while (rows.length < ids.length);
assert.deepEqual(rows.filter(isFullPage).map((row) => row.id), ids);
const misfit = notion.dataSources.query({ data_source_id, filter: { property: "Status", status: { equals: "Ready" } } });
await assert.rejects(misfit, { code: "validation_error" });

const page_id = ids[0];
await notion.pages.update({ page_id, properties: { After: { relation: ids.slice(1).map((id) => ({ id })) } } });
const page = await notion.pages.retrieve({ page_id });
assert(isFullPage(page) && page.properties.After.type === "relation");
assert.equal(page.properties.After.relation.length, 6);
const related = await notion.pages.properties.retrieve({ page_id, property_id: source.properties.After.id });
assert(related.object === "list" && related.has_more);

await notion.blocks.children.append({ block_id: page_id, children: [{ paragraph: { rich_text: text("Two") } }] });
assert.equal((await collectPaginatedAPI(notion.blocks.children.list, { block_id: page_id })).length, 2);
assert.equal((await notion.pages.retrieveMarkdown({ page_id })).markdown, "One\nTwo");

await notion.comments.create({ parent: { page_id }, rich_text: text("Said") });
assert.equal((await notion.comments.list({ block_id: page_id })).results[0].rich_text[0].plain_text, "Said");

await assert.rejects(new Client({ ...options, auth: "wrong" }).pages.retrieve({ page_id }), { code: "unauthorized" });
await assert.rejects(new Client({ ...options, notionVersion: "2022-06-28" }).pages.retrieve({ page_id }), { status: 400 });
