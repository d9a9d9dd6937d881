#!/usr/bin/env bash
# Checks the JSDoc types of the pages' scripts.
set -euo pipefail
cd "$(dirname "$0")/.."

if command -v tsc >/dev/null; then
  exec tsc --project tools
elif command -v micromamba >/dev/null; then
  prefix=$PWD/.dev/typescript
  [[ -e $prefix/bin/tsc ]] ||
    micromamba create --quiet --yes --prefix "$prefix" -c conda-forge typescript >&2
  CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH exec tsc --project tools
fi
echo "tsc is missing. Install TypeScript 5 or later, as with: npm install --global typescript" >&2
exit 1
