# numba reads only from a cache that it can also write to, and the image may be read-only.
set -e
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/tidemix/kernels/. "$NUMBA_CACHE_DIR"
exec tidemix "$@"
