// Large arrays that last for one call of a kernel.
#pragma once
#include <sys/mman.h>

#include <cstdint>
#include <memory>

namespace ls {

// An uninitialised array. The allocator may hand such memory back to the system after every frame, and with
// small pages, faulting it in again takes a tenth of a frame. So on Linux it asks for huge pages.
template <class Item>
std::unique_ptr<Item[]> scratch(long count) {
  std::unique_ptr<Item[]> items(new Item[count]);
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t kPage = 2 << 20;
  const std::uintptr_t begin = (std::uintptr_t(items.get()) + kPage - 1) & -kPage;
  const std::uintptr_t end = std::uintptr_t(items.get() + count) & -kPage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
  return items;
}

}  // namespace ls
