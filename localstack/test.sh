#!/usr/bin/env bash
# Deploys template.yaml and the examples on an emulator, and runs this folder's tests against them.
# Start it with `make test-aws`, which installs sam and ministack and passes on RUN and ENDPOINT.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
	echo "test-aws: $*" >&2
	exit 1
}

loopback='^http://(127\.0\.0\.1|localhost|\[::1\]):[0-9]+$'
if [[ -n ${ENDPOINT:-} ]]; then
	[[ $ENDPOINT =~ $loopback ]] || fail "ENDPOINT must be on loopback, as in http://127.0.0.1:4566, not $ENDPOINT"
else
	[[ $(uname) == Linux ]] || fail "MiniStack runs the functions' Linux binaries on this host; elsewhere, set ENDPOINT"
	port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
fi

# Nothing may reach a real account. MiniStack passes these on to the functions, so they are set before it starts.
unset "${!AWS_@}"
export AWS_ENDPOINT_URL=${ENDPOINT:-http://127.0.0.1:$port} AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1 \
	AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_EC2_METADATA_DISABLED=true \
	AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null SAM_CLI_TELEMETRY=0

LAMBDA_GOARCH=$(go env GOHOSTARCH)
export LAMBDA_GOARCH
architecture=${LAMBDA_GOARCH/amd64/x86_64}
work=$(mktemp -d "${TMPDIR:-/tmp}/secondhand-test-aws.XXXXXX")
scheduler=secondhand-test-$$
example=secondhand-example-$$
emulator='' stacks=()

clean_up() {
	local status=$?
	trap - EXIT
	set +e
	if [[ -n $emulator ]]; then
		kill "$emulator"
		wait "$emulator"
		kill -KILL -- "-$emulator" # any function that outlived it
	else
		for stack in "${stacks[@]}"; do
			sam delete --stack-name "$stack" --region "$AWS_REGION" --no-prompts
		done
	fi >>"$work/clean-up.log" 2>&1
	rm -rf "$work/$scheduler" "$work/$example" "$work/worker"
	if ((status)); then echo "test-aws: the logs are in $work" >&2; else rm -rf "$work"; fi
	exit "$status"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

start_emulator() {
	set -m # gives it a process group of its own
	AUTH=true BIND_HOST=127.0.0.1 GATEWAY_PORT=$port SFTP_ENABLED=0 IOT_MTLS_ENABLED=0 TMPDIR=$work/$scheduler \
		ministack >"$work/ministack.log" 2>&1 </dev/null &
	emulator=$!
	set +m
	for _ in {1..300}; do
		(: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null && return
		kill -0 "$emulator" 2>/dev/null || break
		sleep 0.2
	done
	cat "$work/ministack.log" >&2
	fail "MiniStack did not start"
}

# quietly COMMAND... shows a command's output only if it fails.
quietly() {
	"$@" >"$work/sam.log" 2>&1 || {
		cat "$work/sam.log" >&2
		fail "$1 $2 failed"
	}
}

# build FOLDER OUTPUT keeps out of .aws-sam, where a later `sam deploy` would find binaries of the wrong architecture.
build() {
	quietly sam validate --lint --template-file "$1/template.yaml"
	quietly sam build --template-file "$1/template.yaml" --build-dir "$2" --config-file "$1/samconfig.toml" \
		--parameter-overrides "Architecture=$architecture"
}

# deploy STACK FOLDER PARAMETER... leaves the stack's outputs in $work/STACK.json.
deploy() {
	local stack=$1 folder=$PWD/$2 build=$work/$1/build
	local options=(--config-file "$folder/samconfig.toml" --parameter-overrides "Architecture=$architecture" "${@:3}")
	echo "test-aws: deploying $stack to $AWS_ENDPOINT_URL"
	build "$folder" "$build"
	stacks+=("$stack")
	SAM_CLI_POLL_DELAY=1 quietly sam deploy --template-file "$build/template.yaml" --stack-name "$stack" "${options[@]}"
	sam list stack-outputs --stack-name "$stack" --output json >"$work/$stack.json"
}

# output STACK KEY
output() {
	python3 -c 'import json, sys; print(*(o["OutputValue"] for o in json.load(sys.stdin) if o["OutputKey"] == sys.argv[1]))' "$2" <"$work/$1.json"
}

mkdir "$work/$scheduler"
# Settings of its own, with a recent check, keep SAM from asking the internet for a newer version.
export __SAM_CLI_APP_DIR=$work
echo "{\"lastVersionCheck\": $(date +%s), \"telemetryEnabled\": false}" >"$work/metadata.json"
[[ -n ${ENDPOINT:-} ]] || start_emulator
deploy "$example" infra/example-target
function=$(output "$example" FunctionArn)
queue=$(output "$example" QueueArn)
# The wildcards cover the scheduler's own functions and queues, which must be refused all the same.
deploy "$scheduler" . AllowLoopback=true MailSender=alerts@example.com XxlZone=Asia/Shanghai \
	"AllowedCrowdFiles=arn:aws:s3:::$scheduler-crowds/lists/*" \
	"AllowedTopics=arn:aws:sns:$AWS_REGION:$(cut -d: -f5 <<<"$queue"):$scheduler-alerts" \
	"AllowedFunctions=$function,${function%:*}:$scheduler-*" "AllowedQueues=$queue,${queue%:*}:$scheduler-*"
# Its test deploys this one, once there is a group and a key.
build "$PWD/infra/worker" "$work/worker"

SAM_CLI_POLL_DELAY=1 SECONDHAND_TEST_WORKER=$work/worker/template.yaml SECONDHAND_TEST_ARCHITECTURE=$architecture \
	SECONDHAND_TEST_STACK=$scheduler SECONDHAND_TEST_OUTPUTS=$work/$scheduler.json:$work/$example.json \
	go test -tags aws -count 1 -parallel 32 -timeout 15m -v -run "${RUN:-}" ./localstack
