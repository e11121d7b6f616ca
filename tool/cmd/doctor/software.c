/* What the installed software and its limits show: locked memory, GPUDirect RDMA and ICD files. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tool/cmd/doctor/files.h"
#include "tool/cmd/doctor/results.h"

/* The default staging limit. */
#define ENOUGH_LOCKED_MEMORY (256 * MIB)
#define LIBRARY_FOLDERS "{usr/lib*,usr/lib*/*,usr/lib/*/*,usr/local/nvidia/lib*,opt/rocm*/lib}/"

#define LOW_LIMIT_CAUSE                                                                          \
    "The default of many distributions and containers. RDMA cannot register buffers beyond it, " \
    "which stops or slows UCX, NCCL and MPI; CUDA's own pinning does not count against it."
#define LOW_LIMIT_REMEDY                                                                 \
    "Set `memlock unlimited` in /etc/security/limits.conf, LimitMEMLOCK=infinity for a " \
    "service, or `--ulimit memlock=-1` for a container."

static const advice limit_hinders_rdma = {"memlock", HTML_WARNING, LOW_LIMIT_CAUSE,
                                          LOW_LIMIT_REMEDY};
static const advice limit_is_low = {"memlock", HTML_NOTE, LOW_LIMIT_CAUSE, LOW_LIMIT_REMEDY};
static const advice limit_is_ample = {"memlock", HTML_FINE, NULL, NULL};
static const advice gpudirect_is_missing = {
    "gpudirect", HTML_WARNING,
    "Without one of them a NIC cannot reach GPU memory, and UCX, NCCL and MPI stage through the "
    "host without saying so.",
    "Run `modprobe nvidia-peermem`, or use NVIDIA's open kernel modules on Linux 5.12 or later."};
static const advice gpudirect_is_there = {"gpudirect", HTML_FINE, NULL, NULL};
static const advice icd_is_missing = {
    "icd", HTML_WARNING,
    "The OpenCL loader finds drivers only through ICD files, which containers often leave out.",
    "Write the library's name into a file /etc/OpenCL/vendors/NAME.icd, or into one in a folder "
    "that OCL_ICD_VENDORS names."};

static void examine_locked_memory(doctor_results *self, bool has_rdma)
{
    static const char label[] = "Max locked memory";
    small_file limits = file_in(self->root, "proc/self/limits");
    const char *line = strstr(limits.text, label);
    if (!line)
        return;
    char *end;
    size_t limit = strtoull(line + strlen(label), &end, 10);
    if (end == line + strlen(label))
        doctor_note(self, &limit_is_ample, "locked memory is unlimited");
    else if (limit >= ENOUGH_LOCKED_MEMORY)
        doctor_note(self, &limit_is_ample, "up to %s may be locked", text_of_size(limit).text);
    else
        doctor_note(self, has_rdma ? &limit_hinders_rdma : &limit_is_low,
                    "locked memory is limited to %s", text_of_size(limit).text);
}

/* NVIDIA exports dma-bufs only from its open modules, and RDMA takes them from Linux 5.12 on. */
static bool has_dma_buf(const char *root)
{
    small_file release = file_in(root, "proc/sys/kernel/osrelease");
    return strverscmp(release.text, "5.12") >= 0 &&
           strstr(file_in(root, "proc/driver/nvidia/version").text, "Open Kernel Module");
}

static void examine_gpudirect(doctor_results *self)
{
    if (count_matching(self->root, "sys/module/{nvidia_peermem,nv_peer_mem}"))
        doctor_note(self, &gpudirect_is_there, "nvidia-peermem is loaded for GPUDirect RDMA");
    else if (has_dma_buf(self->root))
        doctor_note(self, &gpudirect_is_there,
                    "the kernel and the driver offer dma-buf for GPUDirect RDMA");
    else
        doctor_note(self, &gpudirect_is_missing,
                    "there is an RDMA NIC, but neither nvidia-peermem nor dma-buf");
}

static bool folder_registers(const char *folder, const char *pattern, const char *library)
{
    glob_t files = files_matching(folder, pattern);
    bool found = false;
    for (size_t i = 0; i < files.gl_pathc && !found; i++)
        found = strstr(file_in(*files.gl_pathv[i] == '/' ? "" : ".", files.gl_pathv[i]).text,
                       library) != NULL;
    globfree(&files);
    return found;
}

static bool is_registered(const char *root, const char *library)
{
    const char *vendors = getenv("OCL_ICD_VENDORS");
    const char *names = getenv("OCL_ICD_FILENAMES");
    return (names && strstr(names, library)) ||
           (vendors && *vendors && folder_registers(vendors, "*.icd", library)) ||
           folder_registers(root, "etc/OpenCL/vendors/*.icd", library);
}

static void examine_icd_files(doctor_results *self)
{
    static const char *const libraries[] = {"libnvidia-opencl.so", "libamdocl64.so",
                                            "libigdrcl.so"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        char pattern[256];
        snprintf(pattern, sizeof pattern, LIBRARY_FOLDERS "%s*", libraries[i]);
        glob_t installed = files_matching(self->root, pattern);
        if (installed.gl_pathc && !is_registered(self->root, libraries[i]))
            doctor_note(self, &icd_is_missing, "the OpenCL driver %s has no ICD file",
                        installed.gl_pathv[0] + strlen(self->root));
        globfree(&installed);
    }
}

void examine_software(doctor_results *self)
{
    bool has_rdma = count_matching(self->root, "sys/class/infiniband/*") > 0;
    examine_locked_memory(self, has_rdma);
    for (size_t i = 0; has_rdma && i < self->devices.device_count; i++)
        if (self->devices.devices[i].info.api == FERRY_API_CUDA)
            examine_gpudirect(self);
    examine_icd_files(self);
}
