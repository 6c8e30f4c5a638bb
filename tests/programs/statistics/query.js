// node query.js PREFIX TRACE SQL: loads TRACE in Perfetto's trace processor, and prints the texts that SQL selects.
//
// The processor is the WebAssembly build that Perfetto's viewer runs in a web worker, found somewhere under PREFIX.
// This script stands in for the browser, and speaks the protocol of Perfetto's trace_processor.proto.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [prefix, trace, sql] = process.argv.slice(2);

const METHOD = { appendTraceData: 1, finalizeTraceData: 2, queryStreaming: 3 };
const STREAM = { message: 1 };
const RPC = { sequence: 1, request: 2, fatalError: 5, traceData: 101, queryArgs: 103, appendResult: 201, queryResult: 203 };
const QUERY_ARGS = { sql: 1 };
const APPEND_RESULT = { error: 2 };
const QUERY_RESULT = { error: 2, batch: 3 };
const BATCH = { strings: 5 };

const varint = (value) => (value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))]);
const numberField = (id, value) => Buffer.from([...varint(id * 8), ...varint(value)]);
const bytesField = (id, bytes) => Buffer.concat([Buffer.from([...varint(id * 8 + 2), ...varint(bytes.length)]), bytes]);

// The contents of each field `id` of a message that has only numbers and bytes.
function fields(message, id) {
  const found = [];
  let at = 0;
  const number = () => (message[at] < 128 ? message[at++] : message[at++] - 128 + 128 * number());
  while (at < message.length) {
    const [tag, value] = [number(), number()];
    if (tag % 8 !== 2) continue;
    if (tag >> 3 === id) found.push(message.subarray(at, at + value));
    at += value;
  }
  return found;
}

function find(folder, name) {
  const inside = (entry) => (entry.isDirectory() ? find(path.join(folder, entry.name), name) : []);
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((it) => (it.name === name ? [folder] : inside(it)));
}

// Returns a function that takes a request and gives the replies.
function startProcessor() {
  const [folder] = find(prefix, "trace_processor.wasm");
  class XMLHttpRequest {
    open(_method, name) {
      this.response = fs.readFileSync(path.join(folder, name));
    }
    send() {}
  }
  const worker = { console, performance, TextDecoder, Uint8Array, XMLHttpRequest, importScripts() {} };
  Object.assign(worker, { self: worker, location: { href: "" } });
  vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

  const received = [];
  const port = { postMessage: (bytes) => received.push(bytes) };
  worker.onmessage({ data: port });
  let sequence = 0;
  return (method, ...args) => {
    const request = Buffer.concat([numberField(RPC.sequence, sequence++), numberField(RPC.request, method), ...args]);
    port.onmessage({ data: bytesField(STREAM.message, request) });
    return succeeded(fields(Buffer.concat(received.splice(0)), STREAM.message), RPC.fatalError);
  };
}

function succeeded(messages, errorField) {
  const errors = messages.flatMap((message) => fields(message, errorField)).filter((error) => error.length > 0);
  if (errors.length > 0) throw new Error(errors.join("; "));
  return messages;
}

const ask = startProcessor();
// The worker's start ends in a promise.
setImmediate(() => {
  const appended = ask(METHOD.appendTraceData, bytesField(RPC.traceData, fs.readFileSync(trace)));
  succeeded(appended.flatMap((reply) => fields(reply, RPC.appendResult)), APPEND_RESULT.error);
  ask(METHOD.finalizeTraceData);
  const replies = ask(METHOD.queryStreaming, bytesField(RPC.queryArgs, bytesField(QUERY_ARGS.sql, Buffer.from(sql))));
  const results = succeeded(replies.flatMap((reply) => fields(reply, RPC.queryResult)), QUERY_RESULT.error);
  const batches = results.flatMap((result) => fields(result, QUERY_RESULT.batch));
  process.stdout.write(batches.flatMap((batch) => fields(batch, BATCH.strings)).join("").replaceAll("\0", "\n"));
});
