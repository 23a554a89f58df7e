#!/bin/sh
# Compiles the client's protobuf messages into descriptors.binpb, or into the file that is named.
# Run it after changing proto/table.proto or client.proto. A test fails until you have.
set -eu
here=$(dirname "$0")
protoc-c --proto_path="$here" --proto_path="$here/../../../../proto" --include_imports \
    --descriptor_set_out="${1:-$here/descriptors.binpb}" client.proto
