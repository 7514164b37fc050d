// The edits of one conversation.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";

import { patch } from "../editors/codex.js";

/** @import { Call } from "../model/wires.js" */
/** @import { Scenario } from "./index.js" */

/**
 * A free file is claimed until the turn ends, and a held one is safe. The agent's own claims never stop it.
 * @type {Scenario}
 */
export const basics = {
  quick: true,
  records: /./,
  async play(world) {
    world.rivalClaims("src/b.txt src/new.txt");
    const agent = await world.start("a");
    await agent.edits("src/a.txt");
    assert.ok(world.holderOf("src/a.txt"));

    assert.match(await agent.cannotEdit("src/b.txt"), /rival/);
    assert.match(await agent.call(world.editor.create(`${world.repo}/src/new.txt`)), /Leasehold stopped this edit/);
    assert.ok(!existsSync(`${world.repo}/src/new.txt`));

    await agent.claims("src/c.txt");
    await agent.edits("src/c.txt");
    assert.match(await agent.claims("src/b.txt", "conflict"), /rival/);
    await agent.tool("claim", { paths: ["src/d.txt"], agent: "ana" });
    assert.equal(world.holderOf("src/d.txt"), "ana");
    await agent.edits("src/d.txt");
    assert.match(await agent.shell("echo $((6 * 7))"), /42/);

    await agent.finishes();
    await world.untilFree("src/a.txt");
  },
};

/**
 * Each way that the editor has to change a held file, or to spell its path, is stopped.
 * @type {Scenario}
 */
export const other_edits = {
  only: ["claude", "codex", "gemini"],
  records: /^(PreToolUse|BeforeTool) (NotebookEdit|apply_patch|replace)/,
  async play(world) {
    world.write("n.ipynb", { cells: [], metadata: {}, nbformat: 4, nbformat_minor: 5 });
    world.sh("git add -A && git commit -qm notebook");
    world.rivalClaims("src/b.txt n.ipynb");
    const notebook_path = `${world.repo}/n.ipynb`;
    /** @param {string} path */
    const editAs = (path) => world.editor.edit(path, "first", "changed");
    /** @type {Record<string, Call[][]>} */
    const attempts = {
      claude: [
        editAs("~/../shop/src/b.txt"),
        [
          { name: "Read", input: { file_path: notebook_path } },
          { name: "NotebookEdit", input: { notebook_path, new_source: "1", edit_mode: "insert", cell_type: "code" } },
        ],
        [world.editor.shell("cd src"), ...editAs("b.txt")],
      ],
      codex: [
        [patch("*** Update File: src/a.txt\n*** Move to: src/b.txt\n@@\n-first\n+changed")],
        [patch("*** Delete File: src/b.txt")],
        [world.editor.shell("cd src && apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: b.txt\n*** End Patch\nEOF")],
      ],
      // Gemini CLI corrects these two paths, but only after the hook has seen them.
      gemini: [editAs("b.txt"), editAs("@src/b.txt")],
    };
    const agent = await world.start("a");
    for (const calls of attempts[world.editor.name]) {
      assert.match(await agent.call(...calls), /Leasehold stopped this edit/);
      assert.equal(world.sh("git status --short"), "");
    }
    await agent.finishes();
  },
};

/**
 * Nothing that `init` writes stops a teammate who has no `leasehold`.
 * @type {Scenario}
 */
export const no_binary = {
  async play(world) {
    world.sh("leasehold stop && rm ../bin/leasehold");
    const agent = await world.start("a");
    await agent.edits("src/a.txt");
    await agent.commits();
    await agent.finishes();
  },
};
