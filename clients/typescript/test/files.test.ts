import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  BadResponseError,
  connect,
  NoMatchError,
  NotFoundError,
  PathEscapeError,
  PreconditionFailedError,
} from "agent-box";
import { box, boxFolder, collect, imitation, localFolder } from "./support.js";

function plant(root: string, files: Record<string, string | Buffer>): void {
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(root, name)), { recursive: true });
    fs.writeFileSync(join(root, name), content);
  }
}

const inFolder = (cwd: string, script: string) => execFileSync("sh", ["-c", script], { cwd });
const describeTree = (root: string) =>
  inFolder(
    root,
    "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort",
  ).toString();

test("text, bytes and modes arrive as they are", async () => {
  const path = `${boxFolder()}/new/a b+&世界.txt`;
  await box.files.write(path, "\ufeffone\r\ntwo", { mode: 0o750 });
  assert.equal(fs.readFileSync(path, "utf8"), "\ufeffone\r\ntwo");
  assert.equal(fs.statSync(path).mode & 0o777, 0o750);
  assert.equal(await box.files.read(path), "\ufeffone\r\ntwo");
  await box.files.write(path, new Uint8Array([9, 255, 0, 9]).subarray(1, 3));
  assert.deepEqual([...(await box.files.readBytes(path))], [255, 0]);
  await assert.rejects(box.files.read(path), /not UTF-8/);
  assert.equal(await box.files.read(path, { errors: "replace" }), "\ufffd\0");
  fs.writeFileSync(path, Buffer.from([0x93, 0xfa, 0x96, 0x7b]));
  assert.equal(await box.files.read(path, { encoding: "shift_jis" }), "日本");
  await assert.rejects(box.files.read(path, { encoding: "cp932" }), /unknown encoding cp932/);
  fs.writeFileSync(path, Buffer.from([0xff, 0x80, 0x93]));
  assert.equal(await box.files.read(path, { encoding: "windows-1252" }), "ÿ€“");
  await assert.rejects(box.files.write(path, "", { mode: 755 }), /0o755/);
  await assert.rejects(box.files.stream(`${path}.missing`), NotFoundError);
});

test("a part of a file is read", async () => {
  const path = `${boxFolder()}/digits`;
  await box.files.put(path, "0123456789");
  const parts = [
    { offset: 2, length: 3 },
    { offset: -2 },
    { offset: 7 },
    { offset: 50 },
    { length: 0 },
  ];
  const read = await Promise.all(parts.map((part) => box.files.readBytes(path, part)));
  assert.deepEqual(read.map(String), ["234", "89", "789", "", ""]);
});

test("another's change is not lost, even under a large write", async () => {
  const path = `${boxFolder()}/shared`;
  const { etag: ifMatch } = await box.files.write(path, "mine");
  await box.files.edit(path, "mine", "theirs", { ifMatch });
  await assert.rejects(
    box.files.write(path, Buffer.alloc(20_000_000), { ifMatch }),
    PreconditionFailedError,
  );
  await assert.rejects(box.files.put(path, "", { overwrite: false }), PreconditionFailedError);
  await assert.rejects(box.files.edit(path, "absent", ""), NoMatchError);
  assert.equal(fs.readFileSync(path, "utf8"), "theirs");
});

test("a stream is written whole, or not at all", async () => {
  const [path, data] = [`${boxFolder()}/streamed`, randomBytes(3_000_000)];
  await box.files.write(path, new Blob([data]).stream());
  async function* failing() {
    yield Buffer.alloc(2_000_000);
    throw new RangeError("the source failed");
  }
  await assert.rejects(box.files.write(path, failing()), RangeError);
  await assert.rejects(box.files.write(path, fs.createReadStream(`${path}.missing`)), /ENOENT/);
  assert.ok(Buffer.concat(await collect(await box.files.stream(path))).equals(data));
});

test("files are made, moved, found and deleted", async () => {
  const root = boxFolder();
  plant(root, { "a.ts": "Needle", "b.md": "needle", "c.js": "needle" });
  await box.files.mkdir(`${root}/src`);
  await box.files.rename(`${root}/a.ts`, `${root}/src/a.ts`);
  assert.deepEqual(
    (await box.files.list(root)).entries.map((entry) => entry.name),
    ["b.md", "c.js", "src"],
  );
  assert.equal((await box.files.glob("**/*.ts", root)).entries.length, 1);
  const { matches } = await box.files.search("needle", root, {
    ignore_case: true,
    glob: ["*.ts", "*.md"],
  });
  assert.deepEqual(matches.map((match) => match.text).sort(), ["Needle", "needle"]);
  await box.files.delete(`${root}/src`, { recursive: true });
  assert.deepEqual(
    [await box.files.exists(`${root}/src`), await box.files.exists(root)],
    [false, true],
  );
});

test("a reason tells apart the causes of one code", async () => {
  const root = boxFolder();
  plant(root, { file: "" });
  const code = "invalid_request";
  await assert.rejects(box.files.read(root), { code, reason: "is_a_directory" });
  await assert.rejects(box.files.list(`${root}/file`), { code, reason: "not_a_directory" });
  await assert.rejects(box.files.mkdir(`${root}/file`), { code, reason: "already_exists" });
  await assert.rejects(box.files.read(`${root}/missing`), { code: "not_found", reason: undefined });
  plant(root, { old: Buffer.from("café", "latin1") });
  await assert.rejects(box.files.edit(`${root}/old`, "é", "è"), { code, reason: "encoding" });
  await box.files.edit(`${root}/old`, "é", "è", { encoding: "latin-1" });
  assert.equal(fs.readFileSync(`${root}/old`, "latin1"), "cafè");
});

test("a slow source or reader is not taken for a silent box", async () => {
  const [path, brief] = [`${boxFolder()}/slow`, connect({ timeoutMs: 2000 })];
  fs.writeFileSync(path, Buffer.alloc(5_000_000));
  async function* slowly() {
    let size = 0;
    for await (const piece of await brief.files.stream(path)) {
      yield piece;
      if (size === 0) await sleep(2500);
      size += piece.length;
    }
  }
  assert.equal((await brief.files.write(`${path}.copy`, slowly())).bytes_written, 5_000_000);
});

test("no call forgets whose rights it was to have", async (t) => {
  const [root, local, options] = [boxFolder(), localFolder(t), { user: "no-such-user" }];
  plant(root, { file: "" });
  plant(local, { file: "" });
  const calls = [
    () => box.files.read(`${root}/file`, options),
    () => box.files.exists(root, options),
    () => box.files.write(`${root}/file`, "", options),
    () => box.files.upload(local, root, options),
    () => box.files.upload(`${local}/file`, `${root}/file`, options),
    () => box.files.download(root, local, options),
    () => box.files.download(`${root}/file`, `${local}/file`, options),
    () => box.exec("true", options),
  ];
  for (const call of calls) await assert.rejects(call, /no-such-user/);
});

test("a watch sees a change, and closing it ends the iteration", async () => {
  const root = boxFolder();
  const changes = await box.files.watch(root);
  fs.writeFileSync(`${root}/seen`, "");
  assert.match((await changes.next()).value?.path ?? "", /seen$/);
  const rest = collect(changes);
  await changes.close();
  assert.ok((await rest).every((event) => event.path.endsWith("seen")));
});

test("git's state is read", async () => {
  const root = boxFolder();
  inFolder(root, "git init -q && echo new > a.txt && git add a.txt");
  assert.equal((await box.git.status(root)).files[0]?.path, "a.txt");
  assert.match((await box.git.diff(root, { staged: true })).patch, /^\+new$/m);
});

test("a tree goes in and comes out the same", async (t) => {
  const [source, inBox, back] = [localFolder(t), boxFolder(), `${localFolder(t)}/new/copy`];
  const long = `${"long-".repeat(30)}/${"é".repeat(80)}`;
  plant(source, {
    empty: "",
    "bin/run": "#!/bin/sh",
    large: randomBytes(1_500_001),
    [long]: "far",
  });
  fs.chmodSync(`${source}/bin/run`, 0o751);
  fs.mkdirSync(`${source}/hollow`, 0o700);
  fs.symlinkSync(`../${long}`, `${source}/bin/link`);
  let last: number[] = [];
  const onProgress = (...counts: number[]) => {
    last = counts;
  };
  const sent = await box.files.upload(source, inBox, { onProgress });
  assert.deepEqual(last, [sent.bytes_written, sent.bytes_written]);
  const received = await box.files.download(inBox, back);
  assert.equal(describeTree(inBox), describeTree(source));
  assert.equal(describeTree(back), describeTree(source));
  const nothing = {
    skipped_links: 0,
    skipped_attributes: [],
    skipped_git: [],
    replaced: 0,
    kept: 0,
    differing: [],
    worktrees: [],
  };
  assert.deepEqual(received, { ...sent, ...nothing, path: back });

  await box.files.upload(`${source}/bin/run`, `${inBox}/one`);
  await box.files.download(`${inBox}/one`, `${back}/deeper/one`);
  assert.equal(fs.readFileSync(`${back}/deeper/one`, "utf8"), "#!/bin/sh");
  assert.equal(fs.statSync(`${back}/deeper/one`).mode & 0o777, 0o751);

  const again = boxFolder();
  await box.files.writeArchive(again, await box.files.readArchive(inBox, { gzip: true }));
  assert.equal(describeTree(again), describeTree(inBox));
});

test("an upload leaves out what git ignores", async (t) => {
  const [source, inBox] = [localFolder(t), boxFolder()];
  const names =
    "a.log keep.log build/x src/build top src/top docs/a/b.tmp docs/c.tmp out/a out/b x1 xa y1 #a a+b.c aab.c src/b.log src/z".split(
      " ",
    );
  plant(source, Object.fromEntries(names.map((name) => [`app/${name}`, ""])));
  plant(source, {
    ".gitignore": "*.log  \r\n!keep.log\r\n/app/top\r\n# comment\r\n[broken\r\n",
    "app/.gitignore": "\ufeffbuild/\ndocs/**/*.tmp\nout/**\n!out/b\nx[0-9]\n[!x]1\n\\#a\na+b.?\n",
    "app/src/.gitignore": "!b.log\n/z",
  });
  const kept = inFolder(
    source,
    "git init -q && cd app && git ls-files --others --exclude-standard | sort",
  );
  await box.files.upload(`${source}/app`, inBox, { gitignore: true, exclude: ["/xa"] });
  const arrived = inFolder(inBox, "find . -type f -printf '%P\\n' | sort");
  assert.equal(arrived.toString(), kept.toString().replace("xa\n", ""));
  assert.match(kept.toString(), /^xa$/m);
  await assert.rejects(box.files.upload(source, inBox, { exclude: ["[a"] }), /not a valid pattern/);
});

test("a link that leads out is refused, skipped or kept, as asked", async (t) => {
  const [inBox, local] = [boxFolder(), localFolder(t)];
  plant(inBox, { file: "" });
  fs.symlinkSync("../outside", `${inBox}/link`);
  await assert.rejects(box.files.download(inBox, local), PathEscapeError);
  assert.deepEqual(fs.readdirSync(local), []);
  assert.equal(
    (await box.files.download(inBox, local, { outside_links: "skip" })).skipped_links,
    1,
  );
  assert.deepEqual(fs.readdirSync(local), ["file"]);
  await box.files.download(inBox, local, { outside_links: "keep" });
  assert.equal(fs.readlinkSync(`${local}/link`), "../outside");
});

test("a bad archive writes nothing, inside the target or outside it", async (t) => {
  const [stock, around] = [localFolder(t), localFolder(t)];
  plant(stock, { file: "x".repeat(2000), "there/file": "" });
  fs.symlinkSync("..", `${stock}/up`);
  fs.mkdirSync(`${around}/target`);
  fs.symlinkSync("..", `${around}/target/there`);
  const before = describeTree(around);
  const tar = (words: string) => inFolder(stock, `tar -cPf - --format=ustar ${words}`);
  const archives = [
    [tar("--transform 's|^|../|' file"), PathEscapeError],
    [tar(`--transform 's|^|${around}/|' file`), PathEscapeError],
    [tar("--transform 's|^file|up/file|' up file"), PathEscapeError],
    [tar("file there"), PathEscapeError],
    [tar("file").subarray(0, 1024), BadResponseError],
    [tar("file there").subarray(0, 2560), BadResponseError],
    [Buffer.alloc(1024, "not a tar"), BadResponseError],
  ] as const;
  for (const [archive, refusal] of archives) {
    const client = await imitation(t, (request, response) => {
      response.end(request.url?.includes("/stat") ? '{"kind":"directory"}' : archive);
    });
    await assert.rejects(
      client.files.download("", `${around}/target`, { outside_links: "keep" }),
      refusal,
    );
    assert.equal(describeTree(around), before);
  }
});
