#!/usr/bin/env bash
# Runs an Apache Kafka cluster, on loopback only, from its Maven artifacts. Needs Java 17 and Maven.
set -euo pipefail

usage() {
  cat <<'USAGE'
Usage: e2e/kafka.sh COMMAND

  fetch               download the jars unless they are cached, and print their folder
  start [N] [ARG...]  start the cluster, wait until it serves, and print its brokers' addresses;
                      on first start the ARGs go to KRaft's storage formatter (--add-scram ...)
  stop [N]            shut it down cleanly and keep its data
  kill [N]            end it with SIGKILL and keep its data
  restart [N]         stop, then start
  tool CLASS [ARG...] run one of Kafka's tools, such as org.apache.kafka.tools.AclCommand

With N, a command acts on that node alone. Brokers count from 1. Node 0 is ZooKeeper, or the KRaft
controller of several brokers; a single KRaft broker is its own controller. Broker N is in the rack zone-N.

  KAFKA_VERSION     Kafka version (4.4.0); those before 4 run with ZooKeeper, such as 3.7.2 and 2.6.3
  KAFKA_PROTOCOL    inter.broker.protocol.version, with ZooKeeper (the brokers' own)
  KAFKA_BROKERS     number of brokers (1); topics get up to 3 replicas, and a majority must be in sync
  KAFKA_PORT        broker 1's client port (19092); the next is the controller's or ZooKeeper's, and the
                    one after is between brokers; each further broker's ports are 3 higher
  KAFKA_DIR         holds a folder for each node's data, log and pid ($TMPDIR/topicferry-kafka-KAFKA_PORT)
  KAFKA_PROPERTIES  a file of server properties that override the defaults;
                    the listeners are named CLIENT, CONTROLLER and INTERNAL
  KAFKA_HEAP        Java heap of each node (512m)
  KAFKA_CACHE       where jars are kept (~/.cache/topicferry)
USAGE
}

version=${KAFKA_VERSION:-4.4.0}
brokers=${KAFKA_BROKERS:-1}
port=${KAFKA_PORT:-19092}
controller=127.0.0.1:$((port + 1))
dir=${KAFKA_DIR:-${TMPDIR:-/tmp}/topicferry-kafka-$port}
[[ $dir == /* ]] || dir=$PWD/$dir
cache=${KAFKA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/topicferry}
libs=$cache/kafka-$version

# The quick compiler and the serial collector start fastest and leave the cores to the tests.
# On Java 17, the ZooKeeper client of Kafka 2.6 connects only with SASL off.
java=(java "-Xmx${KAFKA_HEAP:-512m}" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData
  -Djava.net.preferIPv4Stack=true -Dorg.slf4j.simpleLogger.showDateTime=true -Dzookeeper.sasl.client=false -cp "$libs/*")

fail() {
  echo "kafka.sh: $*" >&2
  exit 1
}

fetch() {
  [[ -d $libs ]] && return
  command -v mvn >/dev/null || fail "Maven (mvn) is needed to fetch Kafka $version"
  echo "kafka.sh: fetching Kafka $version into $libs" >&2
  mkdir -p "$cache"
  local work
  work=$(mktemp -d "$cache/fetch.XXXXXX")
  cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>topicferry</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>1.7.36</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
  if ! mvn --batch-mode --quiet --file "$work/pom.xml" \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
    -DincludeScope=runtime -DexcludeArtifactIds=log4j-slf4j-impl,log4j-slf4j2-impl,slf4j-log4j12,slf4j-reload4j \
    "-DoutputDirectory=$work/kafka-$version" >&2; then
    rm -rf "$work"
    fail "could not fetch Kafka $version"
  fi
  # The folder appears whole or not at all, so an interrupted or concurrent fetch does no harm.
  mv "$work/kafka-$version" "$cache/" 2>/dev/null || [[ -d $libs ]]
  rm -rf "$work"
}

on_zookeeper() { ((${version%%.*} < 4)); }

# address prints a broker's client address, or that of the port so much higher.
address() { echo "127.0.0.1:$((port + 3 * ($1 - 1) + ${2:-0}))"; }

# running succeeds if the pid file names this node, and not a process that inherited the number.
running() {
  [[ -f $dir/$1/pid ]] && [[ $(ps -ww -o args= -p "$(<"$dir/$1/pid")") == *"$dir/$1/server.properties"* ]]
}

zookeeper_properties() {
  cat <<PROPERTIES
dataDir=$dir/0/data
clientPortAddress=${controller%:*}
clientPort=${controller#*:}
admin.enableServer=false
forceSync=no
PROPERTIES
}

kafka_properties() {
  local node=$1 replicas=$((brokers < 3 ? brokers : 3)) roles=broker listeners
  local in_sync=$(((replicas + 1) / 2))
  listeners=CLIENT://$(address "$node"),INTERNAL://$(address "$node" 2)
  if on_zookeeper; then
    cat <<PROPERTIES
broker.id=$node
zookeeper.connect=$controller
zookeeper.connection.timeout.ms=120000
${KAFKA_PROTOCOL:+inter.broker.protocol.version=$KAFKA_PROTOCOL}
PROPERTIES
  else
    ((node > 0)) || roles=controller listeners=CONTROLLER://$controller
    ((brokers > 1)) || roles=broker,controller listeners+=,CONTROLLER://$controller
    cat <<PROPERTIES
node.id=$node
process.roles=$roles
controller.quorum.voters=$((brokers > 1 ? 0 : 1))@$controller
controller.listener.names=CONTROLLER
broker.heartbeat.interval.ms=500
PROPERTIES
  fi
  ((node == 0)) || cat <<PROPERTIES
broker.rack=zone-$node
replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
PROPERTIES
  cat <<PROPERTIES
listeners=$listeners
advertised.listeners=$listeners
inter.broker.listener.name=INTERNAL
listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
log.dirs=$dir/$node/data
auto.create.topics.enable=false
default.replication.factor=$replicas
min.insync.replicas=$in_sync
offsets.topic.replication.factor=$replicas
offsets.topic.num.partitions=$brokers
transaction.state.log.replication.factor=$replicas
transaction.state.log.min.isr=$in_sync
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=$replicas
share.coordinator.state.topic.min.isr=$in_sync
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
# Topics keep Kafka's 1 MB limit unless they raise max.message.bytes, which these two leave room for.
socket.request.max.bytes=104857600
replica.fetch.max.bytes=67108864
log.cleaner.dedupe.buffer.size=16777216
num.network.threads=2
num.io.threads=4
PROPERTIES
  [[ -z ${KAFKA_PROPERTIES:-} ]] || cat "$KAFKA_PROPERTIES"
}

# launch starts a node's process. The other arguments go to the storage formatter.
launch() {
  local node=$1 home=$dir/$1 main=(kafka.Kafka)
  shift
  mkdir -p "$home"
  if on_zookeeper && ((node == 0)); then
    zookeeper_properties >"$home/server.properties"
    main=(-Dzookeeper.jmx.log4j.disable=true org.apache.zookeeper.server.ZooKeeperServerMain)
  else
    kafka_properties "$node" >"$home/server.properties"
  fi
  if ! on_zookeeper && [[ ! -f $home/data/meta.properties ]]; then
    [[ -f $dir/cluster-id ]] || head -c 16 /dev/urandom | base64 | tr '+/' 'AB' | tr -d '=' >"$dir/cluster-id"
    "${java[@]}" kafka.tools.StorageTool format --cluster-id "$(<"$dir/cluster-id")" --config "$home/server.properties" "$@" \
      >"$home/format.log" 2>&1 || fail "could not format $home/data: $(tail -n 20 "$home/format.log")"
  fi
  [[ ! -f $home/server.log ]] || mv "$home/server.log" "$home/server.previous.log"
  : >"$home/server.log"
  "${java[@]}" "${main[@]}" "$home/server.properties" </dev/null >>"$home/server.log" 2>&1 &
  echo $! >"$home/pid"
}

await() {
  local node=$1 log=$dir/$1/server.log deadline=$((SECONDS + 180))
  until grep -qE 'Kafka Server started|KafkaServer id=[0-9]+\] started|binding to port' "$log"; do
    if ((SECONDS > deadline)); then
      end KILL "$node"
      fail "node $node did not start within 3 minutes; see $log"
    elif ! kill -0 "$(<"$dir/$node/pid")" 2>/dev/null; then
      # A killed broker cannot register until its ZooKeeper session has run out.
      grep -q NodeExistsException "$log" || fail "node $node ended while starting: $(tail -n 30 "$log")"
      launch "$node"
    fi
    sleep 0.1
  done
}

start() {
  local node
  fetch
  for node in "${nodes[@]}"; do running "$node" || launch "$node" "$@"; done
  for node in "${nodes[@]}"; do await "$node"; done
  for node in "${nodes[@]}"; do ((node == 0)) || address "$node"; done | paste -sd, -
}

# end sends a signal to a node and waits for it to go. One that lingers for a minute is killed.
end() {
  local signal=$1 node=$2 deadline=$((SECONDS + 60))
  if running "$node"; then kill "-$signal" "$(<"$dir/$node/pid")"; fi
  while running "$node"; do
    ((SECONDS <= deadline)) || kill -KILL "$(<"$dir/$node/pid")"
    sleep 0.1
  done
  rm -f "$dir/$node/pid"
}

# stop ends the nodes, with node 0 last because the brokers need it to shut down.
stop() {
  local i
  for ((i = ${#nodes[@]} - 1; i >= 0; i--)); do end "$1" "${nodes[i]}"; done
}

command=${1:-}
shift || true
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
  nodes=("$1")
  shift
elif on_zookeeper || ((brokers > 1)); then
  read -ra nodes <<<"$(seq -s ' ' 0 "$brokers")"
else
  nodes=(1)
fi
case $command in
  fetch) fetch; echo "$libs" ;;
  start) start "$@" ;;
  stop) stop TERM ;;
  kill) stop KILL ;;
  restart) stop TERM; start "$@" ;;
  tool) fetch; exec "${java[@]}" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn "$@" ;;
  help | --help | -h) usage ;;
  *)
    usage >&2
    exit 2
    ;;
esac
