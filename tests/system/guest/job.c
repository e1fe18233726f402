/* An ordinary OpenCL program. It keeps a buffer for each number of MiB that it reads, and says if it got it.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) return 1;
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) return 1;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  if (context == NULL) return 1;
  char line[32];
  while (fgets(line, sizeof line, stdin) != NULL) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, strtoul(line, NULL, 10) << 20U, NULL, NULL);
    puts(buffer != NULL ? "granted" : "refused");
    fflush(stdout);
  }
  return 0;
}
