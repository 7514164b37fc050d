#!/usr/bin/env bash
# Drives the BMAHS gateway's example devices through a shim, the Worker and a relay, in network
# namespaces of its own. With --bench it measures instead. Usage, as root: devices.sh [--bench] [BINARY]
#
#   cloud                       site
#   server, agents  <-- wan --  relay, devices; new inbound connections are dropped
set -euo pipefail

readonly PACKAGE=bmahs-mcp-gateway VERSION=1.4.0
readonly LAN=10.77.0.1 LAN_V6=fd77::1 CLOUD_WAN=10.78.0.1 SITE_WAN=10.78.0.2 DIRECT_PORT=9540
readonly FLEET=500

die() {
  echo "devices.sh: $*" >&2
  exit 1
}

root=$(cd "$(dirname "$0")/../.." && pwd)
bench=false binary=
for argument; do
  case $argument in
    --bench) bench=true ;;
    -*) die "usage: devices.sh [--bench] [BINARY]" ;;
    *) binary=$argument ;;
  esac
done
if $bench; then profile=release; else profile=debug; fi
binary=$(realpath -m "${binary:-$root/target/$profile/leasehold}")

[[ $EUID == 0 ]] || die "needs root, to make network namespaces"
[[ -x $binary ]] || die "$binary is missing; build it, or name another"
[[ -d $root/node_modules/@modelcontextprotocol/sdk ]] || die "run npm ci first"
for tool in ip nft node python3; do command -v $tool >/dev/null || die "needs $tool"; done

cache=$root/target/interop/$PACKAGE-$VERSION
if [[ ! -e $cache/ready ]]; then
  rm -rf "$cache"
  python3 -m venv "$cache/venv"
  "$cache/venv/bin/pip" install --quiet "$PACKAGE==$VERSION"
  "$cache/venv/bin/pip" download --quiet --no-deps --no-binary "$PACKAGE" --dest "$cache" "$PACKAGE==$VERSION"
  tar -xzf "$cache"/*.tar.gz -C "$cache" --strip-components 1 --no-same-owner
  touch "$cache/ready"
fi

# The namespaces reach no registry, so workerd is installed now.
workerd=${LEASEHOLD_WORKERD:-}
if [[ -z $workerd ]]; then
  pinned=$(<"$root/crates/runtime/workerd.version")
  folder=$root/target/interop/workerd-$pinned
  [[ -d $folder/node_modules/@cloudflare ]] ||
    npm install --silent --ignore-scripts --include=optional --prefix "$folder" "workerd@$pinned"
  workerd=$(echo "$folder"/node_modules/@cloudflare/*/bin/workerd)
fi
workerd=$(realpath "$(command -v "$workerd")") || die "cannot run workerd"

scratch=$(mktemp -d)
site=leasehold-site-$$ cloud=leasehold-cloud-$$

# Ends everything in the given namespaces. They hold only what this script started.
empty() {
  local namespace pids
  for namespace; do
    while mapfile -t pids < <(ip netns pids "$namespace" 2>/dev/null) && ((${#pids[@]})); do
      kill -KILL "${pids[@]}" 2>/dev/null || true
      sleep 0.1
    done
  done
}

clean_up() {
  local code=$?
  ((code == 0)) || tail -n 5 "$scratch"/*.log >&2 || true
  empty "$site" "$cloud"
  ip netns del "$site" 2>/dev/null || true
  ip netns del "$cloud" 2>/dev/null || true
  rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM
cd "$scratch"

# The caller's settings must not send anything to another server or device.
unset "${!LEASEHOLD_@}" "${!BMAHS_@}" http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
export LEASEHOLD_WORKERD=$workerd LEASEHOLD_PROJECT=interop LEASEHOLD_ALLOW_HTTP=1

ip netns add "$site"
ip netns add "$cloud"
ip -n "$site" link add lan0 type veth peer name lan1
ip -n "$site" link add wan type veth peer name wan netns "$cloud"
ip -n "$site" addr add $LAN/24 dev lan0
ip -n "$site" addr add $SITE_WAN/24 dev wan
ip -n "$cloud" addr add $CLOUD_WAN/24 dev wan
for link in lo lan0 lan1 wan; do ip -n "$site" link set $link up; done
for link in lo wan; do ip -n "$cloud" link set $link up; done
# The SDK's example announces the source address of the default route.
ip -n "$site" route add default dev lan0
ip -n "$cloud" route add $LAN via $SITE_WAN
ip netns exec "$site" nft -f - <<'RULES'
table inet site {
  chain input {
    type filter hook input priority 0;
    iifname "wan" ct state established,related accept
    iifname "wan" drop
  }
  chain discovery {
    type filter hook output priority 0;
  }
}
RULES

# start NAMESPACE NAME COMMAND...: runs it in the background with a log, and sets $started.
start() {
  ip netns exec "$1" "${@:3}" >"$2.log" 2>&1 &
  started=$!
  disown
}

await() {
  local deadline=$((SECONDS + 60))
  while ((SECONDS < deadline)); do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.1
  done
  die "timed out: $*"
}

# accepts NAMESPACE HOST PORT
accepts() { ip netns exec "$1" timeout 2 bash -c "exec 3<>/dev/tcp/$2/$3"; }
drive() { ip netns exec "$1" node "$root/tests/interop/devices.js" "$2" "$binary" "${@:3}"; }

# serve NAMESPACE NAME HOST PORT: its home is $scratch/NAME.
serve() {
  LEASEHOLD_HOME=$scratch/$2 start "$1" "$2-server" "$binary" serve --host "$3" --port "$4"
  await accepts "$1" 127.0.0.1 "$4"
}

# example SCRIPT ID PORT OPTION...
example() { start "$site" "$2" "$cache/venv/bin/python" "$cache/examples/$1.py" --id "$2" --name "$2" --ip $LAN --port "$3" "${@:4}"; }

# new_key HOME ROLE
new_key() {
  LEASEHOLD_HOME=$scratch/$1 ip netns exec "$cloud" "$binary" admin key create --name "interop-$2" --role "$2" --json |
    node -p 'JSON.parse(fs.readFileSync(0)).key'
}

# Runs every example on a site where only one kind of discovery can work.
check() {
  local source=$1 blocked_port=$2 options=("${@:3}") expected=() port=9600 kind form id relay_key agent_key
  echo "Found by $source, with UDP $blocked_port dropped"
  ip netns exec "$site" nft "flush chain inet site discovery; add rule inet site discovery udp dport $blocked_port drop"
  for kind in light switch; do
    for form in 1.0/exclusive 1.1/exclusive 1.1/last-wins 1.2/exclusive 1.2/last-wins; do
      id=$kind-${form//[.\/]/-} port=$((port + 1))
      example "demo_$kind" "$id" $port --protocol "bmahs/${form%/*}" --occupancy "${form#*/}" "${options[@]}"
      expected+=("$id/$form/$port")
    done
  done
  if [[ $source == multicast ]]; then # It has no mDNS.
    example sdk_light light-sdk 9600
    expected+=(light-sdk/1.2/last-wins/9600)
  fi

  serve "$cloud" "$source" 0.0.0.0 7420
  relay_key=$(new_key "$source" relay)
  agent_key=$(new_key "$source" agent)
  local -x LEASEHOLD_URL=http://$CLOUD_WAN:7420 LEASEHOLD_HOME=$scratch/$source-client
  LEASEHOLD_KEY=$relay_key start "$site" "$source-relay" "$binary" relay --listen 0.0.0.0:$DIRECT_PORT
  await accepts "$site" $SITE_WAN $DIRECT_PORT
  if accepts "$cloud" $SITE_WAN $DIRECT_PORT; then die "the site takes inbound connections"; fi

  LEASEHOLD_KEY=$agent_key drive "$cloud" check "$source" worker "${expected[@]}"
  LEASEHOLD_KEY=$agent_key drive "$site" check "$source" direct "${expected[@]}"
  empty "$site" "$cloud"
}

# The examples announce on IPv4 only, so this one is simulated.
check_v6() {
  local -x LEASEHOLD_HOME=$scratch/v6
  echo "Found by IPv6 multicast, with all other UDP dropped"
  ip netns exec "$site" nft "flush chain inet site discovery
    add rule inet site discovery ip protocol udp drop
    add rule inet site discovery udp dport 5353 drop"
  ip -n "$site" addr add $LAN_V6/64 dev lan0 nodad
  serve "$site" v6 127.0.0.1 7420
  start "$site" v6-light "$binary" device simulate --announce --listen "[$LAN_V6]:9527"
  start "$site" v6-relay "$binary" relay
  await ip netns exec "$site" "$binary" device call sim-light on
  echo "  ok: 1 simulated device"
  empty "$site"
}

measure_latency() {
  local device=tcp://$LAN:9527
  ip netns exec "$site" nft flush chain inet site discovery
  example demo_light light 9527 --occupancy exclusive --no-bonjour
  # A shim goes direct whenever it can, so each route has its own server and relay.
  serve "$site" worker 127.0.0.1 7421
  serve "$site" direct 127.0.0.1 7422
  LEASEHOLD_HOME=$scratch/worker start "$site" worker-relay "$binary" relay --no-discovery --device $device
  LEASEHOLD_HOME=$scratch/direct start "$site" direct-relay "$binary" relay --no-discovery --device $device --listen 127.0.0.1:$DIRECT_PORT
  BMAHS_STATIC_DEVICES=$device drive "$site" latency "$cache/venv/bin/bmahs-mcp" "$scratch/worker" "$scratch/direct" || missed=true
  empty "$site"
}

measure_memory() {
  local -x LEASEHOLD_HOME=$scratch/fleet
  serve "$site" fleet 127.0.0.1 7423
  start "$site" simulated "$binary" device simulate --count $FLEET
  await grep -q "sim-light-$FLEET " simulated.log
  BMAHS_STATIC_DEVICES=$(grep -o 'tcp://.*' simulated.log | paste -sd,) start "$site" fleet-relay "$binary" relay --no-discovery
  drive "$site" memory $FLEET "$started" || missed=true
}

if $bench; then
  missed=false
  measure_latency
  measure_memory
  if $missed; then die "a benchmark failed, or missed its target"; fi
else
  check multicast 5353 --no-bonjour
  check bonjour 5354
  check_v6
fi
echo "All passed"
