#ifndef TENON_OPS
#define TENON_OPS

include "dialects/tenon/StorageOps.td"
include "dialects/tenon/CacheOps.td"
include "dialects/tenon/AnchorOps.td"
include "dialects/tenon/LayerOps.td"
include "dialects/tenon/StreamOps.td"
include "dialects/tenon/KernelOps.td"

#endif
