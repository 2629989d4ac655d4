// Links NVIDIA's NCCL, and makes calls that need no GPU. Prints each one's name and result.

#include <stddef.h>
#include <stdio.h>

typedef struct {
  char bytes[128];
} ncclUniqueId;

int ncclGetVersion(int* version);
int ncclGetUniqueId(ncclUniqueId* id);
int ncclCommInitRank(void** comm, int size, ncclUniqueId id, int rank);
int ncclAllReduce(void* in, void* out, size_t count, int type, int op, void* comm, void* stream);
int ncclBcast(void* buffer, size_t count, int type, int root, void* comm, void* stream);
int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclCommDestroy(void* comm);

#define SHOW(name, ...) printf("%s %d\n", #name, nccl##name(__VA_ARGS__))

int main(void) {
  int version = 0;
  ncclUniqueId id;
  void* comm = NULL;
  SHOW(GetVersion, &version);
  SHOW(GetUniqueId, &id);
  SHOW(CommInitRank, &comm, 1, id, 5);
  SHOW(AllReduce, NULL, NULL, 4096, 9, 0, NULL, NULL);
  SHOW(GroupStart);
  SHOW(Bcast, NULL, 7, 4, 1, NULL, NULL);
  SHOW(GroupEnd);
  SHOW(GroupEnd);
  SHOW(CommDestroy, NULL);
  fprintf(stderr, "version %d\n", version);
}
