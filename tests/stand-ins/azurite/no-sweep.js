// Every ten minutes, Azurite sweeps up the bytes of deleted blobs and answers nothing meanwhile. With 45,000 blobs that
// takes half a minute, which a soak would count against the workers. No option turns it off.
const LONGEST_TIMER_MILLISECONDS = 2 ** 31 - 1;
require("azurite/dist/src/blob/utils/constants").DEFAULT_GC_INTERVAL_MS = LONGEST_TIMER_MILLISECONDS;
