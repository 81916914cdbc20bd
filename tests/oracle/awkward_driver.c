// Preloaded, this makes a sound OpenCL driver behave as AWKWARD_DRIVER says, and logs each launch to AWKWARD_LOG.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Every OpenCL object starts with its driver's table of functions.
#define REAL(object, slot) ((int (*)())(*(void ***)(object))[slot])
enum { GET_DEVICE_INFO = 3, GET_KERNEL_INFO = 39, GET_GROUP_INFO = 40, ENQUEUE_KERNEL = 59, ENQUEUE_MARKER = 105 };
enum { MAX_GROUP_SIZE = 0x1004, MAX_ITEM_SIZES = 0x1005, LOCAL_MEMORY = 0x1023, NAME = 0x1190, GROUP_SIZE = 0x11B0 };

static int is(const char *mode) { return strcmp(getenv("AWKWARD_DRIVER"), mode) == 0; }

static const char *name_of(void *kernel)
{
    static char name[64];
    REAL(kernel, GET_KERNEL_INFO)(kernel, NAME, sizeof name, name, NULL);
    return name;
}

// Only count_levels has barriers.
static size_t apple_limit(void *kernel) { return strcmp(name_of(kernel), "count_levels") ? 128 : 1; }

int clGetDeviceInfo(void *device, unsigned what, size_t size, size_t *value, size_t *written)
{
    int status = REAL(device, GET_DEVICE_INFO)(device, what, size, value, written);
    if (value && is("mac") && what == MAX_GROUP_SIZE)
        value[0] = 1024;
    if (value && is("mac") && what == MAX_ITEM_SIZES)
        value[0] = 1024, value[1] = value[2] = 1;
    if (value && is("little-memory") && what == LOCAL_MEMORY)
        value[0] = 512;
    return status;
}

int clGetKernelWorkGroupInfo(void *kernel, void *device, unsigned what, size_t size, size_t *value, size_t *written)
{
    int status = REAL(kernel, GET_GROUP_INFO)(kernel, device, what, size, value, written);
    if (value && is("mac") && what == GROUP_SIZE)
        value[0] = apple_limit(kernel);
    return status;
}

static int refusal(void *kernel, unsigned axes, const size_t *global, const size_t *local)
{
    if (!local || axes != 1 || global[0] % local[0] || is("refuses"))
        return -54;
    if ((is("mac") || is("misreports")) && local[0] > apple_limit(kernel))
        return local[0] > 64 ? -54 : local[0] > 8 ? -55 : -5;
    return 0;
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, unsigned axes, const size_t *offset, const size_t *global,
                           const size_t *local, unsigned waits, void *wait_list, void *event)
{
    static int launches;
    const char *spared = getenv("AWKWARD_AFTER");
    int is_due = ++launches > (spared ? atoi(spared) : 0), status = is_due ? refusal(kernel, axes, global, local) : 0;
    FILE *log = fopen(getenv("AWKWARD_LOG"), "a");
    fprintf(log, "%s %zu %d\n", name_of(kernel), local ? local[0] : 0, status);
    fclose(log);
    if (is_due && is("aborts"))
        abort();
    while (is_due && is("hangs"))
        pause();
    if (is_due && is(name_of(kernel))) // it is dropped, and reported as done
        return REAL(queue, ENQUEUE_MARKER)(queue, waits, wait_list, event);
    if (status)
        return status;
    return REAL(queue, ENQUEUE_KERNEL)(queue, kernel, axes, offset, global, local, waits, wait_list, event);
}
