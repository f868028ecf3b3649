# What test_docs.py defines before it runs a page's commands. It gives BINARY, GENERATOR, and the
# free ports of two servers in PORTS and OTHER_PORTS.
set -euo pipefail
trap 'jobs -p | xargs -r kill; wait' EXIT

# Starts a server in the background, and saves the secret that it may print.
start() {
    local kafka=$1 http=$2 s3=$3
    rm -f banner
    "$BINARY" serve "${@:4}" --set "kafka.listen=127.0.0.1:$kafka" \
        --set "http.listen=127.0.0.1:$http" --set "s3.listen=127.0.0.1:$s3" > banner &
    until [[ -s banner ]]; do kill -0 $!; sleep 0.02; done
    grep -oE '(user|secret)=\w+' banner > admin.credentials || true
}

start_other() {
    start $OTHER_PORTS --data-dir other
}

streamlake() {
    if [[ $1 == serve ]]; then
        [[ -z ${server:-} ]] || { kill "$server"; wait "$server"; }
        start $PORTS "${@:2}"
        server=$!
    elif [[ " $* " == *" --follow "* ]]; then
        timeout -s INT 1 "$BINARY" "$@" || (($? == 124))
    else
        "$BINARY" "$@"
    fi
}

tail() { cat "${@: -1}"; }

records() {
    local n
    for n in 1 2 7; do
        echo "{\"id\":$n,\"user_id\":$n,\"status\":599,\"price\":$n,\"request\":{\"method\":\"GET\"}}"
    done
}

fill() {
    local topic
    for topic; do records | streamlake produce "$topic"; done
}
