#!/usr/bin/env bash
# In a bundle, each program in bin/ is a link to this, which runs it with the bundle's libraries.
root=$(cd "$(dirname "$(readlink -f "$0")")/../.." && pwd)
export PATH=$root/bin:$PATH LD_LIBRARY_PATH=$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export OPAL_PREFIX=$root OPAL_BINDIR=$root/bin OPAL_SYSCONFDIR=$root/etc
export OPAL_PKGLIBDIR=$root/lib/openmpi OPAL_PKGDATADIR=$root/share/openmpi
export PMIX_MCA_mca_base_component_path=$root/lib/pmix
export HWLOC_PLUGINS_PATH=$root/lib/hwloc # None: the machine's own are for another hwloc.
exec "$root/libexec/$(basename "$0")" "$@"
