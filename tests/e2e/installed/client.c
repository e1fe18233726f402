#include <gpubudget/gpubudget.h>
#include <stdio.h>

int main(void) {
  gpubudget_client* client = NULL;
  gpubudget_buffer* buffer = NULL;
  gpubudget_buffer* too_large = NULL;
  gpubudget_request request = {
      .struct_size = sizeof request, .size_bytes = 2 << 20, .device = GPUBUDGET_ANY_DEVICE};
  gpubudget_refusal refusal = {.struct_size = sizeof refusal};
  char text[6] = "";
  if (gpubudget_connect(NULL, &client) || gpubudget_buffer_create(client, &request, NULL, &buffer) ||
      gpubudget_buffer_write(buffer, 100, "hello", 5) || gpubudget_buffer_read(buffer, 100, text, 5)) {
    puts(gpubudget_last_message());
    return 1;
  }
  request.size_bytes = 20 << 20;
  if (gpubudget_buffer_create(client, &request, NULL, &too_large) != GPUBUDGET_REFUSED) return 1;
  gpubudget_last_refusal(&refusal);
  printf("read '%s'; 20 MiB refused by limit %d with %d MiB available\n", text, refusal.limit,
         (int)(refusal.available_bytes >> 20));
  gpubudget_buffer_close(buffer);
  gpubudget_disconnect(client);
  return 0;
}
