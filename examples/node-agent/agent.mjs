// Answers a question about an order. The question comes on stdin, and the answer goes to stdout.
import { text } from "node:stream/consumers";
import OpenAI from "openai";

const orders = { 4127: "shipped", 5830: "damaged" };
const client = new OpenAI();

const lookupOrder = {
  type: "function",
  function: {
    name: "lookup_order",
    description: "Find the status of an order.",
    parameters: {
      type: "object",
      properties: { order_id: { type: "string" } },
      required: ["order_id"],
    },
    parse: JSON.parse,
    function: ({ order_id }) => ({ order_id, status: orders[order_id] ?? "unknown" }),
  },
};

// A model this small calls tools only after it has seen a few examples.
function example(order_id, status) {
  const id = `example_${order_id}`;
  const call = { name: "lookup_order", arguments: JSON.stringify({ order_id }) };
  return [
    { role: "user", content: `Where is order ${order_id}?` },
    { role: "assistant", tool_calls: [{ id, type: "function", function: call }] },
    { role: "tool", tool_call_id: id, content: JSON.stringify({ order_id, status }) },
    { role: "assistant", content: `Order ${order_id} is ${status}.` },
  ];
}

const runner = client.chat.completions.runTools({
  model: "SmolLM2-135M-Instruct",
  temperature: 0,
  max_tokens: 100,
  stream: true,
  tools: [lookupOrder],
  messages: [
    { role: "system", content: "You help a shop's customers." },
    ...example("1001", "packed"),
    ...example("2002", "delivered"),
    ...example("3003", "delayed"),
    { role: "user", content: (await text(process.stdin)).trim() },
  ],
});
console.log(await runner.finalContent());
