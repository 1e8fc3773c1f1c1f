// A Vulkan loader with one device, which is described by VERSION, DRIVER, RELEASE, TYPE and HAS_FEATURES.
#include <stdint.h>
#include <string.h>

typedef struct Link { int type; struct Link *next; uint32_t words[]; } Link;
enum { FEATURES_1_2 = 51, PROPERTIES_1_2 = 52, BASE_FEATURES = 55, FEATURES_IN_1_2 = 47 };

static int nothing() { return 0; }
static int no_extensions(void *layer, uint32_t *count) { return *count = 0; }
static int no_device_extensions(void *device, void *layer, uint32_t *count) { return *count = 0; }
static int create(void *info, void *allocator, void **instance) { *instance = &create; return 0; }
static int devices(void *instance, uint32_t *count, void **all) { *count = 1; if (all) *all = &devices; return 0; }

static void properties(void *device, uint32_t *words) {
    words[0] = 1 << 22 | VERSION << 12;
    words[1] = RELEASE << 22;
    words[4] = TYPE;
    strcpy((char *)&words[5], "Stub");
}

static void more_properties(void *device, Link *link) {
    for (; link; link = link->next) if (link->type == PROPERTIES_1_2) link->words[0] = DRIVER;
}

static void features(void *device, Link *link) {
    for (int i = 0; i < BASE_FEATURES; i++) link->words[i] = HAS_FEATURES;
    for (; link; link = link->next)
        for (int i = 0; link->type == FEATURES_1_2 && i < FEATURES_IN_1_2; i++) link->words[i] = HAS_FEATURES;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    if (!strcmp(name, "vkEnumerateInstanceExtensionProperties")) return no_extensions;
    if (!strcmp(name, "vkEnumerateDeviceExtensionProperties")) return no_device_extensions;
    if (!strcmp(name, "vkCreateInstance")) return create;
    if (!strcmp(name, "vkEnumeratePhysicalDevices")) return devices;
    if (!strcmp(name, "vkGetPhysicalDeviceProperties")) return properties;
    if (!strcmp(name, "vkGetPhysicalDeviceProperties2")) return more_properties;
    if (!strcmp(name, "vkGetPhysicalDeviceFeatures2")) return features;
    return nothing;
}
