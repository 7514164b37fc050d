#!/usr/bin/env bash
# Checks the hosted service with other people's tools, each against a scratch server on loopback.
# Usage: hosted.sh [--binary FILE] [PART...]      With no PART, it runs them all.
set -euo pipefail

readonly PARTS=(python conformance schemathesis bundle repository scale)
readonly PIP_PACKAGES=(mcp==2.4.1 schemathesis==4.32.5)
readonly NPM_PACKAGES=(wrangler@4.173.1 @modelcontextprotocol/conformance@0.2.0-alpha.12)

die() {
  echo "hosted.sh: $*" >&2
  exit 1
}

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
cache=$root/target/interop/hosted
binary=$root/target/debug/leasehold
if [[ ${1:-} == --binary ]]; then
  binary=$(realpath -m "${2:?--binary needs a file}")
  shift 2
fi
(($#)) || set -- "${PARTS[@]}"
for part; do
  [[ " ${PARTS[*]} " == *" $part "* ]] || die "usage: hosted.sh [--binary FILE] [PART...]; the parts are ${PARTS[*]}"
done
[[ -x $binary ]] || die "$binary is missing; run cargo build, or name another with --binary"
node -e 'const [major, minor] = process.versions.node.split(".").map(Number); process.exit(major * 1000 + minor < 22019 ? 1 : 0)' ||
  die "needs Node.js 22.19 or later on PATH, as wrangler does"

scratch=$(mktemp -d)
helpers=()
for name in "${!LEASEHOLD_@}"; do [[ $name == LEASEHOLD_WORKERD ]] || unset "$name"; done
export LEASEHOLD_HOME=$scratch/home

stop() {
  ((${#helpers[@]} == 0)) || kill "${helpers[@]}" 2>/dev/null || true
  helpers=()
  wait
  "$binary" stop >/dev/null
}

clean_up() {
  local code=$?
  ((code == 0)) || tail -n 15 "$scratch"/*.log "$LEASEHOLD_HOME/local/workerd.log" >&2 2>/dev/null || true
  stop
  rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM
cd "$scratch"

# Prints one field of the JSON on standard input.
field() { node -p 'JSON.parse(fs.readFileSync(0))[process.argv[1]]' "$1"; }

# Prints the first match of a pattern in a helper's log, once it is there.
await_log() {
  for _ in {1..600}; do
    grep -Eom1 "$2" "$1" 2>/dev/null && return
    sleep 0.2
  done
  die "$1 never said $2"
}

need_python() {
  [[ $(cat "$cache/venv/ready" 2>/dev/null) == "${PIP_PACKAGES[*]}" ]] && return
  python3 -m venv --clear "$cache/venv"
  "$cache/venv/bin/pip" install --quiet --disable-pip-version-check "${PIP_PACKAGES[@]}"
  echo "${PIP_PACKAGES[*]}" >"$cache/venv/ready"
}

need_npm() {
  [[ $(cat "$cache/npm/ready" 2>/dev/null) == "${NPM_PACKAGES[*]}" ]] && return
  npm install --prefix "$cache/npm" --no-audit --no-fund --no-update-notifier --loglevel=error "${NPM_PACKAGES[@]}"
  echo "${NPM_PACKAGES[*]}" >"$cache/npm/ready"
}

# Starts an empty server, and sets url, pid, root_secret and an admin's key.
start() {
  rm -rf "$LEASEHOLD_HOME"
  mkdir -p "$LEASEHOLD_HOME" "$cache/workerd"
  ln -s "$cache/workerd" "$LEASEHOLD_HOME/workerd"
  # The soft limit of an ordinary shell, which the server has to raise.
  (ulimit -Sn 1024 && "$binary" info --json >info.json)
  url=$(field url <info.json) pid=$(field runtime_pid <info.json)
  root_secret=$(<"$LEASEHOLD_HOME/local/root.secret")
  key=$("$binary" admin key create --name interop --role admin --json | field key)
}

# workerd remarks on a late alarm that a call has dealt with and moved. That is no error.
expect_clean_log() {
  if grep -m 20 -v -e '"level":"info"' -e 'warning: NOSENTRY SQLite alarm handler canceled' "$LEASEHOLD_HOME/local/workerd.log"; then
    die "the server logged errors"
  fi
}

part_python() {
  need_python
  start
  URL=$url KEY=$key "$cache/venv/bin/python" - <<'PYTHON'
import asyncio, os, httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

async def check(mode, revision):
    http = httpx2.AsyncClient(headers={"authorization": f"Bearer {os.environ['KEY']}"}, timeout=60, trust_env=False)
    async with http, Client(streamable_http_client(f"{os.environ['URL']}/mcp?project={mode}", http_client=http), mode=mode) as client:
        async def call(tool, agent, progress=None, **arguments):
            return (await client.call_tool(tool, {"agent": agent, **arguments}, progress_callback=progress)).structured_content
        queued = asyncio.Event()
        async def on_progress(*_):
            queued.set()
        assert client.protocol_version == revision, client.protocol_version
        assert "claim" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await call("claim", "a", paths=["src"]))["status"] == "ok"
        assert (await call("claim", "b", paths=["src/x.rs"]))["conflicts"][0]["owner"] == "a"
        waiting = asyncio.create_task(call("claim", "b", on_progress, paths=["src/x.rs"], wait_secs=50))
        await asyncio.wait_for(queued.wait(), 30)
        await call("release", "a")
        assert (await waiting)["status"] == "ok"
        print(f"{revision}: a claim, a conflict, and a wait with progress")

asyncio.run(check("legacy", "2025-11-25"))
asyncio.run(check("auto", "2026-07-28"))
PYTHON
  expect_clean_log
}

part_conformance() {
  need_npm
  start
  URL=$url KEY=$key node "$here/conformance.js" "$cache/npm/node_modules/.bin/conformance"
  expect_clean_log
}

part_schemathesis() {
  need_python
  start
  # The root secret reaches every route, and no request can revoke it.
  NO_PROXY=127.0.0.1 "$cache/venv/bin/schemathesis" run "$url/openapi.json" --header "Authorization: Bearer $root_secret" \
    --checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance \
    --max-time 120 --request-timeout 30 --suppress-health-check all --generation-database none --warnings off --no-color
  expect_clean_log
}

# Points wrangler at the scratch folder, and turns off its metrics, error reports and update check.
use_wrangler() {
  need_npm
  wrangler=(env XDG_CONFIG_HOME="$scratch/config" WRANGLER_SEND_METRICS=false WRANGLER_SEND_ERROR_REPORTS=false
    WRANGLER_HIDE_BANNER=true WRANGLER_NO_SKILLS_UPDATE_PROMPTS=true CLOUDFLARE_CF_FETCH_ENABLED=false
    "$cache/npm/node_modules/.bin/wrangler")
}

dry_run() {
  rm -rf upload
  "${wrangler[@]}" deploy --dry-run --cwd "$1" --outdir "$scratch/upload" </dev/null
  [[ -s upload/entry.js && -s upload/leasehold_bg.wasm ]] || die "the upload lacks a module"
}

part_bundle() {
  use_wrangler
  "$binary" bundle folder
  dry_run folder
  local secret=scratch-$RANDOM-a-secret-that-only-this-run-uses
  echo "LEASEHOLD_ROOT_SECRET=$secret" >folder/.dev.vars
  "${wrangler[@]}" dev --cwd folder --ip 127.0.0.1 --port 0 --inspector-port 0 </dev/null >wrangler.log 2>&1 &
  helpers+=($!)
  url=$(await_log wrangler.log 'http://127\.0\.0\.1:[1-9][0-9]*')
  for transport in websocket http; do
    local remote=(env LEASEHOLD_URL="$url" LEASEHOLD_KEY="$secret" LEASEHOLD_PROJECT="$transport" LEASEHOLD_TRANSPORT="$transport" "$binary")
    "${remote[@]}" claim src --agent first -m "under wrangler dev"
    [[ $("${remote[@]}" claim src/a.rs --agent second --json | field status) == conflict ]] || die "a rival was not refused"
  done
}

# wrangler runs the [build] command, which is a release build.
part_repository() {
  use_wrangler
  dry_run "$root"
}

part_scale() {
  start
  (ulimit -Sn "$(ulimit -Hn)" && URL=$url KEY=$root_secret node "$here/scale.js" "$pid")
  expect_clean_log
}

for part; do
  echo "== $part"
  SECONDS=0
  "part_$part"
  stop
  echo "== $part passed in $SECONDS s"
done
