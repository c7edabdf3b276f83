/* Linux maps a program 64 KiB at a time, so code that a watch never runs counts toward its memory if it lies among
 * code that it does. This sets such code apart. A name that is wrong or missing here costs memory, and nothing else. */
SECTIONS {
    .text.seldom : {
        /* Webhooks and `serve` */
        *(.text.*rustls* .text.*webpki* .text.*4ring* .text.*$ring..* .text.*ureq* .text.*3url* .text.*idna* .text.*icu_*)
        *(.text.*4http* .text.*http..* .text.*5hyper* .text.*hyper..proto* .text.*axum* .text.*matchit* .text.*prometheus*)
        /* Recordings and other hosts */
        *(.text.*minicbor* .text.*serde_core* .text.*gpuwatch5store* .text.*gpuwatch..store* .text.*gpuwatch5fleet*)
        /* Text, JSON and reports */
        *(.text.*gpuwatch6output* .text.*gpuwatch..output* .text.*serde_json* .text.*indexmap* .text.*minijinja*)
        /* What is done on request */
        *(.text.*gpuwatch7control* .text.*model6stacks* .text.*model11collectives* .text.*py_spy* .text.*7collect4nccl*)
        *(.text.*toml* .text.*10regex_lite* .text.*gpuwatch4demo* .text.*clap_complete* .text.*clap_mangen*)
        /* Failures */
        *(.text.*backtrace_rs* .text.*5gimli4read* .text.*7inflate* .text.*demangle2v0* .text.*fmt..Debug*)
        /* Sorting of lists that are long and far from sorted */
        *(.text.*quicksort* .text.*heapsort* .text.*ipnsort* .text.*median3* .text.*sort4_* .text.*sort8_*)
    }
}
INSERT AFTER .text;
