/* The numbers and layouts that a program built against this release has in it, on a 64-bit machine. */
#include <gpubudget/gpubudget.h>

#define SO(condition) _Static_assert(condition, #condition)
#define AT(type, field, offset) SO(offsetof(type, field) == (offset))

SO(GPUBUDGET_OK == 0);
SO(GPUBUDGET_REFUSED == 1);
SO(GPUBUDGET_FAILED == 2);
SO(GPUBUDGET_INVALID == 3);
SO(GPUBUDGET_NOT_FOUND == 4);
SO(GPUBUDGET_EXISTS == 5);
SO(GPUBUDGET_DENIED == 6);
SO(GPUBUDGET_NO_DAEMON == 7);
SO(GPUBUDGET_DRIVER_FAILED == 8);
SO(GPUBUDGET_EXHAUSTED == 9);
SO(GPUBUDGET_UNSUPPORTED == 10);
SO(GPUBUDGET_FORKED == 11);
SO(GPUBUDGET_LOST == 12);
SO(GPUBUDGET_REASON_NO_ROOM == 0);
SO(GPUBUDGET_REASON_NEVER_FITS == 1);
SO(GPUBUDGET_REASON_BEHIND_QUEUE == 2);
SO(GPUBUDGET_REASON_DEADLOCK == 3);
SO(GPUBUDGET_REASON_TIMED_OUT == 4);
SO(GPUBUDGET_REASON_CANCELLED == 5);
SO(GPUBUDGET_LIMIT_DEVICE == 0);
SO(GPUBUDGET_LIMIT_MEMORY == 1);
SO(GPUBUDGET_LIMIT_JOB == 2);
SO(GPUBUDGET_LIMIT_USER == 3);
SO(GPUBUDGET_LIMIT_GROUP == 4);
SO(GPUBUDGET_LIMIT_MAX_RESERVE == 5);
SO(GPUBUDGET_LIMIT_MAX_ALLOC == 6);
SO(GPUBUDGET_SPILL_IRRELEVANT == 0);
SO(GPUBUDGET_SPILL_OFF == 1);
SO(GPUBUDGET_SPILL_FULL == 2);
SO(GPUBUDGET_BUFFER_KEEP == 1);
SO(GPUBUDGET_BUFFER_EXIST_OK == 2);
SO(GPUBUDGET_BUFFER_SHARE_ALL == 4);
SO(GPUBUDGET_BUFFER_SHARE_GROUP == 8);
SO(GPUBUDGET_BUFFER_KEEP_FOR_JOB == 16);
SO(GPUBUDGET_BUFFER_SPILLABLE == 32);
SO(GPUBUDGET_BUFFER_ATTACHABLE == 64);
SO(GPUBUDGET_ANY_DEVICE + 1 == 0);
SO(GPUBUDGET_WAIT_FOREVER + 1 == 0);

AT(gpubudget_refusal, struct_size, 0);
AT(gpubudget_refusal, reason, 8);
AT(gpubudget_refusal, limit, 12);
AT(gpubudget_refusal, device, 16);
AT(gpubudget_refusal, holder_count, 20);
AT(gpubudget_refusal, wanted_bytes, 24);
AT(gpubudget_refusal, limit_bytes, 32);
AT(gpubudget_refusal, available_bytes, 40);
AT(gpubudget_refusal, spill, 48);
SO(sizeof(gpubudget_refusal) >= 56);

AT(gpubudget_holder, struct_size, 0);
AT(gpubudget_holder, name, 8);
AT(gpubudget_holder, user, 16);
AT(gpubudget_holder, bytes, 24);
AT(gpubudget_holder, pid, 32);
AT(gpubudget_holder, reserved, 36);
SO(sizeof(gpubudget_holder) >= 40);

AT(gpubudget_device, struct_size, 0);
AT(gpubudget_device, name, 8);
AT(gpubudget_device, uuid, 16);
AT(gpubudget_device, pci_address, 24);
AT(gpubudget_device, global_bytes, 32);
AT(gpubudget_device, max_alloc_bytes, 40);
AT(gpubudget_device, ceiling_bytes, 48);
AT(gpubudget_device, index, 56);
AT(gpubudget_device, attachable, 60);
SO(sizeof(gpubudget_device) >= 64);

AT(gpubudget_request, struct_size, 0);
AT(gpubudget_request, size_bytes, 8);
AT(gpubudget_request, wait_ms, 16);
AT(gpubudget_request, cancel, 24);
AT(gpubudget_request, device, 32);
SO(sizeof(gpubudget_request) >= 40);

AT(gpubudget_buffer_options, struct_size, 0);
AT(gpubudget_buffer_options, name, 8);
AT(gpubudget_buffer_options, flags, 16);
AT(gpubudget_buffer_options, share_gid, 20);
SO(sizeof(gpubudget_buffer_options) >= 24);
