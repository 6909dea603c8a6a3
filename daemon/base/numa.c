#include "base/numa.h"

#include <ctype.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/memory.h"

enum { MOST_LINE_SIZE = 4096 };

/* As "0-15,32-47". */
static void parse_cpus(char *list, cpu_set_t *cpus) {
    CPU_ZERO(cpus);
    while (isdigit((unsigned char)*list)) {
        long first = strtol(list, &list, 10);
        long last = *list == '-' ? strtol(list + 1, &list, 10) : first;
        for (long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, cpus);
        list += *list == ',';
    }
}

void numa_read(struct numa *numa, const char *folder, const cpu_set_t *allowed) {
    numa->n_nodes = 0;
    for (int number = 0; number < NUMA_MAX_NODES; number++) {
        struct numa_node *node = &numa->nodes[numa->n_nodes];
        AUTO_FREE char *path = format_text("%s/node%d/cpulist", folder, number);
        char line[MOST_LINE_SIZE];
        read_first_line(path, line, sizeof line);
        parse_cpus(line, &node->cpus);
        CPU_AND(&node->cpus, &node->cpus, allowed);
        node->number = number;
        numa->n_nodes += CPU_COUNT(&node->cpus) > 0;
    }
    if (numa->n_nodes == 1)
        numa->n_nodes = 0;
}

const struct numa_node *numa_deal(const struct numa *numa, unsigned given[NUMA_MAX_NODES]) {
    if (numa->n_nodes == 0)
        return NULL;
    size_t emptiest = 0;
    for (size_t i = 1; i < numa->n_nodes; i++)
        if (given[i] * CPU_COUNT(&numa->nodes[emptiest].cpus) <
            given[emptiest] * CPU_COUNT(&numa->nodes[i].cpus))
            emptiest = i;
    given[emptiest]++;
    return &numa->nodes[emptiest];
}

void numa_enter(int number) {
    cpu_set_t allowed;
    struct numa numa = {0};
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        numa_read(&numa, NUMA_FOLDER, &allowed);
    for (size_t i = 0; i < numa.n_nodes; i++)
        if (numa.nodes[i].number == number)
            sched_setaffinity(0, sizeof numa.nodes[i].cpus, &numa.nodes[i].cpus);
}

int numa_node_of_pci_device(const char *bus_id) {
    AUTO_FREE char *path = format_text("/sys/bus/pci/devices/%s/numa_node", bus_id);
    for (char *letter = path; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    char line[MOST_LINE_SIZE];
    read_first_line(path, line, sizeof line);
    return *line ? (int)strtol(line, NULL, 10) : NUMA_ANY_NODE;
}
