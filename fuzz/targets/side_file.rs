#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rackwise::fuzz::side_file(bytes));
