/** The client for agent-box. `connect` or `launch` gives a `Box`; `wire` has the wire's types. */

export { type Box, type ConnectOptions, connect } from "./box.js";
export type { Browser, NavigateOptions, On } from "./browser.js";
export type { Checkpoints } from "./checkpoints.js";
export { toBytes } from "./codec.js";
export type { Command, ExecOptions, ExecStreamOptions } from "./commands.js";
export * from "./errors.js";
export type { Attachment, ExecEvent, ExecStream } from "./events.js";
export type { Files, TextOptions, WriteOptions } from "./files.js";
export type { Forward, ForwardOptions } from "./forward.js";
export type { Git } from "./git.js";
export type { Handovers } from "./handovers.js";
export type { FollowOptions, Jobs } from "./jobs.js";
export { type LaunchedBox, type LaunchOptions, launch, type Spec } from "./launch.js";
export type { Ports } from "./ports.js";
export type {
  CancelRecipeOptions,
  Receipt,
  RecipeOptions,
  RecordRecipeOptions,
  Step,
} from "./recipes.js";
export type { ExecResult, ShellResult, WaitOptions } from "./running.js";
export type { Screen, Screenshot, ScreenshotOptions } from "./screen.js";
export type { RunOptions, Shell, Shells } from "./shells.js";
export type { Daemon, WaitReadyOptions } from "./status.js";
export type { Stream } from "./stream.js";
export type { CopyOptions, Data, RangeOptions, ReadOptions } from "./transfers.js";
export type { Abortable } from "./waiting.js";
export type * as wire from "./wire.js";
