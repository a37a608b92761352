// The passes, in the order in which they run. Each one's source file opens with
// its contract.

#ifndef TEGULA_TRANSFORMS_PASSES_TD
#define TEGULA_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

// `form` is the `Form` of IR that the pass takes.
class KernelPass<string flag, string form, string does>
    : PassBase<flag, "::tegula::KernelPass<::tegula::Form::" # form # ">"> {
  let summary = does;
  let dependentDialects = ["::tegula::block::BlockDialect"];
}

def ExpandWindows : KernelPass<"expand-windows", "Tile",
    "Spell windows as pointers and masks">;
def ExpandScaledDots : KernelPass<"expand-scaled-dots", "Tile",
    "Give scales to the dots that can take them, and decode the rest">;
def ReadPromises : KernelPass<"read-promises", "Tile",
    "Give each promise one meaning, and a check">;
def FindPolls : KernelPass<"find-polls", "Tile",
    "Keep the loops that wait for another program">;
def WidenOffsets : KernelPass<"widen-offsets", "Tile",
    "Compute in 64 bits where an array is large">;
def Simplify : KernelPass<"simplify", "Tile",
    "Fold, hoist and remove what is dead">;
def CloseInductions : KernelPass<"close-inductions", "Tile",
    "Compute values that advance evenly from the counter">;
def ExcuseWraps : KernelPass<"excuse-wraps", "Tile",
    "Check promises about rows before those wrap">;
def WeakenAcquires : KernelPass<"weaken-acquires", "Tile",
    "Wait for no atomic that has nothing to acquire">;
def BranchOnAlignment : KernelPass<"branch-on-alignment", "Tile",
    "Give addresses from memory a path for when they are aligned">;
def ReuseLoads : KernelPass<"reuse-loads", "Tile",
    "Merge the passes over a row that fits one block">;
def ShrinkLoads : KernelPass<"shrink-loads", "Tile",
    "Load once what equal pointers repeat">;
def AnalyzeAccesses : KernelPass<"analyze-accesses", "Tile",
    "Prove how wide each access can be">;
def UnrollLoops : KernelPass<"unroll-loops", "Tile",
    "Unroll the loops that ask for it">;
def TrimProducts : KernelPass<"trim-products", "Tile",
    "Leave the padding of tiles out of dots">;
def Plan : KernelPass<"plan", "Tile",
    "Choose instructions, transfers, roles and residency"> {
  let options = [Option<"list", "list", "unsigned", "0",
      "Describe this many candidates in remarks, the best first">];
}
def StageLoads : KernelPass<"stage-loads", "Channels",
    "Send the planned loads through channels">;
def LowerDots : KernelPass<"lower-dots", "Channels",
    "Give each dot its instruction and operands">;
def LowerGathers : KernelPass<"lower-gathers", "Channels",
    "Put the source of each gather in a buffer">;
def StageStores : KernelPass<"stage-stores", "Channels",
    "Hand the planned stores to TMA">;
def SplitRoles : KernelPass<"split-roles", "Channels",
    "Give the filling of channels to a producer">;
def SchedulePrograms : KernelPass<"schedule-programs", "Channels",
    "Give a block several programs, in turn or side by side">;
def Multicast : KernelPass<"multicast", "Channels",
    "Let the blocks of a cluster load common tiles once">;
def HoistAddresses : KernelPass<"hoist-addresses", "Channels",
    "Leave a loop only the part of each address that changes">;
def AssignLayouts : KernelPass<"assign-layouts", "Channels",
    "Give every tile a layout">;
def CollectStores : KernelPass<"collect-stores", "Layouts",
    "Store the columns that a loop makes together">;
def DeferSums : KernelPass<"defer-sums", "Layouts",
    "Add the threads' parts of a running sum after its loop">;
def FuseReductions : KernelPass<"fuse-reductions", "Layouts",
    "Let independent reductions share a barrier">;
def Schedule : KernelPass<"schedule", "Layouts",
    "Run loads early, and arithmetic beside products">;
def AgreeOnBranches : KernelPass<"agree-on-branches", "Layouts",
    "Give all threads one reading of what steers them">;
def PlaceAccumulators : KernelPass<"place-accumulators", "Layouts",
    "Lay out tensor memory">;
def PlaceBuffers : KernelPass<"place-buffers", "Layouts",
    "Lay out shared memory">;
def InsertBarriers : KernelPass<"insert-barriers", "Layouts",
    "Order the accesses of different threads">;
def SplitProducts : KernelPass<"split-products", "Layouts",
    "Give the starting of products in tensor memory to a warp of its own">;
def LowerPrograms : KernelPass<"lower-programs", "Layouts",
    "Spell out how blocks take programs">;
def PrepareDivisors : KernelPass<"prepare-divisors", "Layouts",
    "Divide by reciprocals that the launch computes">;
def LowerChannels : KernelPass<"lower-channels", "Layouts",
    "Spell channels out as mbarriers, fences and copy groups">;
def TakeTurns : KernelPass<"take-turns", "Layouts",
    "Have half of the warps multiply while the others load">;

#endif
