// Trains and predicts from the protos alone.
// With `vicinal serve` running: npm install && node caller.js [host:port]
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const definition = protoLoader.loadSync("vicinal/v1/model_service.proto", {
  includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
  oneofs: true,
  longs: String,
});
const { ModelService } = grpc.loadPackageDefinition(definition).vicinal.v1;
const service = new ModelService(process.argv[2] ?? "localhost:50051", grpc.credentials.createInsecure());
const call = (method, request) => promisify(service[method]).call(service, request);

const FIELDS = { number: "number", string: "text", boolean: "boolean" };
const toValue = (cell) => (cell === null ? { null: true } : { [FIELDS[typeof cell]]: cell });
const fromValue = (value) => value[value.kind];
const table = (columns, rows) => ({ columns, rows: rows.map((row) => ({ values: row.map(toValue) })) });

const model = await call("Train", {
  name: "fruit",
  target: "fruit",
  params: { k: { integer: 3 } },
  table: table(
    ["grams", "width_cm", "fruit"],
    [
      [150, 7.5, "apple"],
      [170, 7.9, "apple"],
      [140, null, "apple"],
      [60, 4.1, "plum"],
      [70, 4.6, "plum"],
      [55, 4.0, "plum"],
    ],
  ),
});
console.log(`Trained ${model.name}:${model.version}, accuracy ${model.metrics.accuracy}`);

// Plain rows, matched by name.
const answer = await call("Predict", {
  ref: "fruit",
  table: table(["width_cm", "grams"], [[7.7, 160]]),
  probabilities: true,
});
console.log("Rows:", fromValue(answer.predictions[0].value), answer.predictions[0].probabilities);

// A matrix of raw bytes is the fast form. Its labels come back as places in `classes`.
const queries = Float64Array.of(65, 4.4, 155, 7.6);
const fast = await call("Predict", {
  ref: "fruit",
  table: { matrix: { shape: [2, 2], data: Buffer.from(queries.buffer) } },
});
console.log("Matrix:", [...fast.arrays.values.data].map((place) => fromValue(fast.classes.values[place])).join(", "));

service.close();
