// An ordinary Camunda 7 worker, which is given nothing but a base URL and a
// password. It prints one line of JSON for each thing that the test looks at.
import { BasicAuthInterceptor, Client, Variables } from "camunda-external-task-client-js";

const client = new Client({
  baseUrl: process.argv[2],
  interceptors: new BasicAuthInterceptor({ username: "shop", password: "secret" }),
  asyncResponseTimeout: 5000,
  interval: 10,
});
const say = (what, value) => console.log(JSON.stringify([what, value]));
client.on("poll:error", (error) => say("poll error", error.message));

client.subscribe("charge", async ({ task, taskService }) => {
  if (task.retries === null) {
    await taskService.handleFailure(task, { errorMessage: "bank is down", errorDetails: "503", retries: 2, retryTimeout: 0 });
    return;
  }
  say("retried", [task.retries, task.errorMessage, task.errorDetails]);
  say("given", [task.businessKey, task.variables.get("total"), task.variables.get("address").city]);
  say("key", task.extensionProperties.idempotencyKey);
  await taskService.extendLock(task, 60000);
  await taskService.lock(task, 60000);
  const result = new Variables().setAll({
    charge: "ch-1", total: 2 ** 40, rate: 0.25, paid: true, at: new Date("2031-01-02T03:04:05.678Z"), address: { zip: "0150" },
  });
  await taskService.complete(task, result, new Variables().set("scratch", 1));
  await taskService.complete(task).catch((error) => say("twice", [error.httpStatusCode, error.type]));
});

let unlocked = false;
client.subscribe("ship", { variables: ["charge"] }, async ({ task, taskService }) => {
  if (!unlocked) {
    unlocked = true;
    await taskService.unlock(task);
    return;
  }
  say("filtered", task.variables.getAll());
  await taskService.handleBpmnError(task, "no stock", "sold out", new Variables().set("note", "sorry"));
});

client.subscribe("refund", async ({ task, taskService }) => {
  say("undo", [task.variables.get("charge"), task.extensionProperties.forwardKey, task.extensionProperties.outcomeUnknown]);
  await taskService.complete(task);
});
