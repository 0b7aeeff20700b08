//! The sets and relations that a model starts from. `events::base` gives them their meaning.

/// A primitive set of events.
#[derive(
    Debug, PartialOrd, Ord, Hash, enumset::EnumSetType, strum::Display, strum::EnumString, strum::EnumIter,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum EventSet {
    /// Reads.
    R,
    /// Writes, the initial ones included.
    W,
    /// Initial writes.
    Iw,
    /// Memory fences.
    F,
    /// Proxy fences.
    Pf,
    /// Arrivals at barriers and waits for them.
    B,
    /// Both halves of read-modify-writes, and failed compare-exchanges.
    Rmw,
    /// Both halves of read-modify-writes that return no value.
    Red,
    /// Operations on an mbarrier, other than its initialisation.
    Mbarrier,
    /// The writes of `mbarrier.init`.
    MbarrierInit,
    /// Fences that order only the accesses that `applies` names.
    Restricted,
    /// AMDGPU's `one-as` operations, which order only their own address space.
    OneAs,
    /// NVSHMEM's atomics, signals and waits, and the weak reads that mark the return of a call.
    Nvshmem,
    /// NVSHMEM's fences, and the first event of each operation whose delivery they order.
    Delivery,
    /// NVSHMEM's quiets, and the first event of each operation that they complete.
    Quiet,
    /// Not atomic.
    Na,
    /// Exactly relaxed.
    Rlx,
    /// Exactly acquire.
    Acq,
    /// Exactly release.
    Rel,
    /// Exactly acquire-release.
    AcqRel,
    /// Sequentially consistent.
    Sc,
    /// Of thread scope, as all weak accesses are.
    Thread,
    /// Of warp scope.
    Warp,
    /// Of block scope.
    Block,
    /// Of cluster scope.
    Cluster,
    /// Of device scope.
    Device,
    /// Of system scope.
    System,
    /// Of the generic proxy. Among proxy fences, this is the alias fence.
    Generic,
    /// Of the async proxy.
    Async,
    /// Of the tensormap proxy.
    Tensormap,
    /// Of the constant proxy.
    Constant,
    /// Of the texture proxy.
    Texture,
    /// Of the surface proxy.
    Surface,
    /// Accesses to global memory, and OpenCL fences and barriers that name it.
    Global,
    /// Accesses to shared (in OpenCL, local) memory, and OpenCL fences and barriers that name it.
    Shared,
    /// In C and OpenCL, the accesses and initial write of a location whose type is not atomic.
    NonAtomicLocation,
    /// Vulkan's non-private accesses.
    NonPrivate,
    /// Vulkan accesses that make their write available.
    Av,
    /// Vulkan accesses that make a write visible to their read.
    Vis,
    /// Vulkan operations whose release makes writes available.
    SemAv,
    /// Vulkan operations whose acquire makes writes visible.
    SemVis,
    /// Vulkan's availability operations to the device domain. They are fences with no order.
    AvDevice,
    /// Vulkan's visibility operations from the device domain, likewise.
    VisDevice,
    /// Accesses to Vulkan's storage class 0.
    Class0,
    /// Accesses to storage class 1.
    Class1,
    /// Accesses to storage class 2.
    Class2,
    /// Accesses to storage class 3.
    Class3,
    /// Operations whose semantics include storage class 0.
    Orders0,
    /// Operations whose semantics include storage class 1.
    Orders1,
    /// Operations whose semantics include storage class 2.
    Orders2,
    /// Operations whose semantics include storage class 3.
    Orders3,
}

/// A primitive relation or set.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Base {
    /// Every event with itself.
    Id,
    /// Program order within a thread, or within one asynchronous operation.
    Po,
    /// From a write to each read that takes its value.
    Rf,
    /// From the read of a read-modify-write to its write.
    Rmw,
    /// From a read to each access whose address is computed from it.
    Addr,
    /// From a read to each write whose value is computed from it.
    Data,
    /// From a read that feeds a branch to every event after the branch.
    Ctrl,
    /// Accesses to the same bytes.
    Loc,
    /// Accesses to the same bytes through the same virtual address.
    Vloc,
    /// Accesses whose instructions overlap completely.
    SameRange,
    /// The pieces of one access that spans several locations.
    Si,
    /// Events of one thread, its asynchronous operations included.
    Int,
    /// Events of one warp.
    SameWarp,
    /// Events of one block.
    SameBlock,
    /// Events of one cluster.
    SameCluster,
    /// Events of one device.
    SameDevice,
    /// Events of one proxy.
    SameProxy,
    /// From an event to each event whose thread lies within its scope.
    Covers,
    /// From a fence, proxy fence or barrier to each access that its restriction, if any, lets it order.
    Applies,
    /// From each event of a thread to the asynchronous operations that it issues later.
    Fork,
    /// From an asynchronous access to each wait that covers it.
    Completion,
    /// From an arrival at a barrier to each wait of another thread that it helps to end.
    Barrier,
    /// Vulkan's system-synchronizes-with: from every event of one thread to every event of another.
    Ssw,
    /// A set.
    #[strum(disabled)]
    Set(EventSet),
}

impl Base {
    /// The primitive that a model calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok().or_else(|| name.parse().ok().map(Self::Set))
    }

    /// What a model calls it.
    pub fn name(self) -> String {
        match self {
            Self::Set(set) => set.to_string(),
            relation => relation.to_string(),
        }
    }
}
