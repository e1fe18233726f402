/* The numbers and layouts that this release adds to those of 0.1, on a 64-bit machine. */
#include <gpubudget/gpubudget.h>

#define SO(condition) _Static_assert(condition, #condition)
#define AT(type, field, offset) SO(offsetof(type, field) == (offset))

SO(GPUBUDGET_LIMIT_TOTAL == 7);
SO(GPUBUDGET_LIMIT_MEMBER == 8);
SO(GPUBUDGET_LIMIT_DRAINED == 9);
SO(GPUBUDGET_SCOPE_ALL == 0);
SO(GPUBUDGET_SCOPE_DEVICES == 1);
SO(GPUBUDGET_SCOPE_OWN == 2);
SO(GPUBUDGET_NONE + 1 == 0);

AT(gpubudget_device_usage, struct_size, 0);
AT(gpubudget_device_usage, name, 8);
AT(gpubudget_device_usage, type, 16);
AT(gpubudget_device_usage, uuid, 24);
AT(gpubudget_device_usage, pci_address, 32);
AT(gpubudget_device_usage, fault, 40);
AT(gpubudget_device_usage, global_bytes, 48);
AT(gpubudget_device_usage, max_alloc_bytes, 56);
AT(gpubudget_device_usage, budget_bytes, 64);
AT(gpubudget_device_usage, used_bytes, 72);
AT(gpubudget_device_usage, reserved_bytes, 80);
AT(gpubudget_device_usage, available_bytes, 88);
AT(gpubudget_device_usage, peak_bytes, 96);
AT(gpubudget_device_usage, spilled_bytes, 104);
AT(gpubudget_device_usage, spill_limit_bytes, 112);
AT(gpubudget_device_usage, pinned_bytes, 120);
AT(gpubudget_device_usage, unmanaged_bytes, 128);
AT(gpubudget_device_usage, daemon_bytes, 136);
AT(gpubudget_device_usage, index, 144);
AT(gpubudget_device_usage, unmanaged_is_lower_bound, 148);
AT(gpubudget_device_usage, context_open, 152);
AT(gpubudget_device_usage, attachable, 156);
AT(gpubudget_device_usage, drain_reason, 160);
AT(gpubudget_device_usage, drained, 168);
AT(gpubudget_device_usage, parked_bytes, 176);
SO(sizeof(gpubudget_device_usage) >= 184);

AT(gpubudget_holder_usage, struct_size, 0);
AT(gpubudget_holder_usage, user, 8);
AT(gpubudget_holder_usage, command, 16);
AT(gpubudget_holder_usage, job, 24);
AT(gpubudget_holder_usage, used_bytes, 32);
AT(gpubudget_holder_usage, overhead_bytes, 40);
AT(gpubudget_holder_usage, pid, 48);
AT(gpubudget_holder_usage, device, 52);
SO(sizeof(gpubudget_holder_usage) >= 56);

AT(gpubudget_account_usage, struct_size, 0);
AT(gpubudget_account_usage, name, 8);
AT(gpubudget_account_usage, user, 16);
AT(gpubudget_account_usage, id, 24);
AT(gpubudget_account_usage, parent, 32);
AT(gpubudget_account_usage, used_bytes, 40);
AT(gpubudget_account_usage, reserved_bytes, 48);
AT(gpubudget_account_usage, limit_bytes, 56);
AT(gpubudget_account_usage, peak_bytes, 64);
AT(gpubudget_account_usage, owed_bytes, 72);
AT(gpubudget_account_usage, pid, 80);
AT(gpubudget_account_usage, device, 84);
AT(gpubudget_account_usage, priority, 88);
AT(gpubudget_account_usage, age_seconds, 96);
AT(gpubudget_account_usage, idle_seconds, 104);
AT(gpubudget_account_usage, state, 112);
AT(gpubudget_account_usage, parked_bytes, 120);
AT(gpubudget_account_usage, unparkable, 128);
SO(sizeof(gpubudget_account_usage) >= 136);

AT(gpubudget_buffer_usage, struct_size, 0);
AT(gpubudget_buffer_usage, name, 8);
AT(gpubudget_buffer_usage, user, 16);
AT(gpubudget_buffer_usage, shared_with, 24);
AT(gpubudget_buffer_usage, size_bytes, 32);
AT(gpubudget_buffer_usage, job, 40);
AT(gpubudget_buffer_usage, device, 48);
AT(gpubudget_buffer_usage, attachments, 52);
AT(gpubudget_buffer_usage, open_in, 56);
AT(gpubudget_buffer_usage, resident, 60);
AT(gpubudget_buffer_usage, spillable, 64);
AT(gpubudget_buffer_usage, attachable, 68);
AT(gpubudget_buffer_usage, lost, 72);
SO(sizeof(gpubudget_buffer_usage) >= 80);

AT(gpubudget_waiter_usage, struct_size, 0);
AT(gpubudget_waiter_usage, user, 8);
AT(gpubudget_waiter_usage, command, 16);
AT(gpubudget_waiter_usage, blocked_by, 24);
AT(gpubudget_waiter_usage, job, 32);
AT(gpubudget_waiter_usage, wanted_bytes, 40);
AT(gpubudget_waiter_usage, waited_ms, 48);
AT(gpubudget_waiter_usage, pid, 56);
AT(gpubudget_waiter_usage, device, 60);
AT(gpubudget_waiter_usage, stopped, 64);
AT(gpubudget_waiter_usage, name, 72);
AT(gpubudget_waiter_usage, priority, 80);
AT(gpubudget_waiter_usage, reason, 88);
AT(gpubudget_waiter_usage, waited_seconds, 96);
AT(gpubudget_waiter_usage, starts_in_seconds, 104);
SO(sizeof(gpubudget_waiter_usage) >= 112);
