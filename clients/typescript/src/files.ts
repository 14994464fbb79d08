/** `box.files` */

import type { Options } from "./area.js";
import { type BoxError, InvalidRequestError, NotFoundError } from "./errors.js";
import { KEEPALIVE_MS } from "./events.js";
import { Lifetime, Stream } from "./stream.js";
import {
  contentOf,
  type Data,
  type RangeOptions,
  type ReadOptions,
  TREE_LIMIT_MS,
  Transfers,
} from "./transfers.js";
import { watchEvents } from "./watching.js";
import type * as wire from "./wire.js";

const FIND_LIMIT_MS = 20_000;

export interface IfMatch {
  /** An `etag` from an earlier call. Throws PreconditionFailedError if the file has changed. */
  ifMatch?: string | undefined;
}

export interface WriteOptions extends Options<wire.RawWriteQuery, "path" | "mode">, IfMatch {
  /** Like `0o755` or `"755"`. */
  mode?: number | string | undefined;
  /** If false, throws PreconditionFailedError if the file exists. */
  overwrite?: boolean | undefined;
}

export interface TextOptions extends ReadOptions {
  /** A name that `TextDecoder` knows, such as `"shift_jis"`. The default is `"utf-8"`. */
  encoding?: string | undefined;
  /** With `"replace"`, bytes that are not in the encoding become U+FFFD instead of throwing. */
  errors?: "strict" | "replace" | undefined;
}

/** The box's files. A path is relative to the workspace, or absolute inside it. */
export class Files extends Transfers {
  /** A file's text, with its line endings as they are. Throws if it is not in `encoding`. */
  async read(path: string, options: TextOptions = {}): Promise<string> {
    const { encoding, errors, ...rest } = options;
    const decoder = decoderFor(encoding, errors !== "replace");
    const data = await this.readBytes(path, rest);
    try {
      // In a single call, some releases of Node decode windows-1252 as Latin-1.
      return decoder.decode(data, { stream: true }) + decoder.decode();
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      const cause = `it is not ${decoder.encoding.toUpperCase()}; name its encoding, or use readBytes`;
      throw new InvalidRequestError(`cannot read ${path} as text: ${cause}`);
    }
  }

  /** A file's bytes, or a part of them. */
  async readBytes(path: string, options: RangeOptions = {}): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for await (const piece of await this.stream(path, options)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  /** Write a file of any size, atomically. Text is written as UTF-8. */
  async write(path: string, data: Data, options: WriteOptions = {}): Promise<wire.Written> {
    const { signal, mode, ifMatch, overwrite, ...rest } = options;
    return this.toExec.call("PUT /v1/files/raw", {
      query: { ...rest, path, mode: octal(mode) },
      content: contentOf(data),
      headers: conditions(ifMatch, overwrite),
      signal,
    });
  }

  /** Whichever `path` is: a file of up to 10 MiB with its `etag`, or a directory. */
  get(
    path = "",
    { signal, ...rest }: Options<wire.ReadQuery, "path"> = {},
  ): Promise<wire.FileContent | wire.Listing> {
    return this.toExec.call("GET /v1/files", { query: { ...rest, path }, signal });
  }

  /** Like `write`, for `content` and `encoding` as `get` returns them. */
  async put(
    path: string,
    content: string,
    options: WriteOptions & Pick<wire.WriteRequest, "encoding"> = {},
  ): Promise<wire.Written> {
    const { signal, mode, ifMatch, overwrite, ...rest } = options;
    const body = { ...rest, path, content, mode: octal(mode) };
    return this.toExec.call("PUT /v1/files", {
      body,
      headers: conditions(ifMatch, overwrite),
      signal,
    });
  }

  /** A directory's entries, `depth` levels deep. Links are not followed. */
  async list(
    path = "",
    options: Options<wire.ReadQuery, "path" | "encoding"> = {},
  ): Promise<wire.Listing> {
    const found = await this.get(path, options).catch((error: BoxError) => {
      if (error.code !== "payload_too_large" && error.reason !== "special_file") throw error;
    });
    if (found?.kind === "directory") return found;
    throw new InvalidRequestError(`cannot list ${path}: it is a file`, {
      reason: "not_a_directory",
    });
  }

  /** Whether there is a file or a directory at `path`, following links. */
  async exists(path: string, options: ReadOptions = {}): Promise<boolean> {
    try {
      await this.stat(path, options);
      return true;
    } catch (error) {
      if (error instanceof NotFoundError) return false;
      throw error;
    }
  }

  /** Make a directory. One that is there already is no error. */
  mkdir(
    path: string,
    { signal, ...rest }: Options<wire.MkdirRequest, "path"> = {},
  ): Promise<wire.MadeDirectory> {
    return this.toExec.call("POST /v1/files/mkdir", { body: { ...rest, path }, signal });
  }

  /** Delete a file, a link itself, or a directory, which needs `recursive` unless empty. */
  delete(
    path: string,
    { signal, ...rest }: Options<wire.DeleteQuery, "path"> = {},
  ): Promise<wire.Deleted> {
    const takesMs = rest.recursive ? TREE_LIMIT_MS : 0;
    return this.toExec.call("DELETE /v1/files", { query: { ...rest, path }, takesMs, signal });
  }

  /** Move to a name that is free, making its parents. */
  rename(
    from: string,
    to: string,
    { signal, ...rest }: Options<wire.RenameRequest, "from" | "to"> = {},
  ): Promise<wire.Renamed> {
    return this.toExec.call("POST /v1/files/rename", { body: { ...rest, from, to }, signal });
  }

  /**
   * Replace the one place that holds exactly `old`, or `all` of them, and nothing else.
   * NoMatchError and AmbiguousMatchError name the lines to look at.
   */
  edit(
    path: string,
    old: string,
    replacement: string,
    { signal, ifMatch, ...rest }: Options<wire.EditRequest, "path" | "old" | "new"> & IfMatch = {},
  ): Promise<wire.Edited> {
    const body = { ...rest, path, old, new: replacement };
    return this.toExec.call("POST /v1/files/edit", { body, headers: conditions(ifMatch), signal });
  }

  /** The entries under `path` that match a pattern such as `*.{ts,tsx}`; `**` is any depth. */
  glob(
    pattern: string,
    path = "",
    { signal, ...rest }: Options<wire.GlobQuery, "pattern" | "path"> = {},
  ): Promise<wire.GlobResult> {
    const query = { ...rest, pattern, path };
    return this.toExec.call("GET /v1/files/glob", { query, takesMs: FIND_LIMIT_MS, signal });
  }

  /** The lines that match a ripgrep regular expression, or `literal` text. */
  search(
    pattern: string,
    path = "",
    { signal, ...rest }: Options<wire.SearchQuery, "pattern" | "path"> = {},
  ): Promise<wire.SearchResult> {
    const query = { ...rest, pattern, path };
    return this.toExec.call("GET /v1/files/search", { query, takesMs: FIND_LIMIT_MS, signal });
  }

  /**
   * Every change from the moment that this resolves. The last event is `end`, with its `reason`. A
   * lost connection throws BoxConnectionError, since changes may have been missed.
   */
  async watch(
    path = "",
    { signal, ...rest }: Options<wire.WatchQuery, "path"> = {},
  ): Promise<Stream<wire.FileEvent>> {
    const lifetime = new Lifetime(signal);
    const options = { query: { ...rest, path }, takesMs: KEEPALIVE_MS, signal: lifetime.signal };
    const answer = await lifetime.begin(this.toExec.open("GET /v1/files/watch", options));
    return new Stream(watchEvents<wire.FileEvent>(answer, ["ready", "keepalive"]), lifetime);
  }
}

function decoderFor(encoding: string | undefined, fatal: boolean) {
  try {
    return new TextDecoder(encoding, { fatal, ignoreBOM: true });
  } catch {
    const hint = "use one of TextDecoder's names, such as windows-1252 or shift_jis";
    throw new InvalidRequestError(`unknown encoding ${encoding}: ${hint}`);
  }
}

function octal(mode: number | string | undefined): string | undefined {
  if (typeof mode !== "number") return mode;
  // 755, typed for 0o755, would set the sticky bit and take the owner's right to read.
  if (mode > 0o777) {
    throw new InvalidRequestError(`mode ${mode} is over 0o777: write it as 0o755, or as "4755"`);
  }
  return mode.toString(8).padStart(3, "0");
}

function conditions(ifMatch: string | undefined, overwrite = true): Record<string, string> {
  return {
    ...(ifMatch !== undefined && { "if-match": ifMatch }),
    ...(!overwrite && { "if-none-match": "*" }),
  };
}
