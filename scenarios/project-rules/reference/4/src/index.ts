export type { Batch, Skipped } from "./domain/batch.ts";
export type { Problem, Result } from "./domain/result.ts";
export type { Changes, Draft, Priority, Task } from "./domain/task.ts";
export { importTasks } from "./import-tasks.ts";
export { createTodoList, openTodoList, type TodoList } from "./todo-list.ts";
