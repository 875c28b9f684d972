//! Generates two builds of a random program, in each executable format.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Elf,
    /// With the function tables of Go.
    GoElf,
    Pe,
    MachO,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Processor {
    X86,
    Aarch64,
}

#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub container: Container,
    pub processor: Processor,
    pub seed: u64,
    pub function_count: usize,
}

/// The addresses of the sections, relative to the image's base.
const CODE: u32 = 0x1_0000;
const STRINGS: u32 = 0x20_0000;
const POINTERS: u32 = 0x30_0000;
const TABLES: u32 = 0x40_0000;
const PE_BASE: u64 = 0x1_4000_0000;
const MACH_O_BASE: u64 = 0x1_0000_0000;
const HEADER_LEN: usize = 1024;
/// Each function has this many statements, which each have a call and the address of a string.
const STATEMENT_COUNT: usize = 4;
const STATEMENT_LEN: usize = 24;
/// In the new build, one function and one string in this many is longer.
const EDIT_INTERVAL: usize = 40;

struct Section {
    name: &'static str,
    address: u32,
    bytes: Vec<u8>,
}

fn encode_words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn encode_longs(longs: &[u64]) -> Vec<u8> {
    longs.iter().flat_map(|long| long.to_le_bytes()).collect()
}

fn pad_name(name: &str, len: usize) -> Vec<u8> {
    format!("{name:\0<len$}").into_bytes()
}

impl Program {
    pub fn new(container: Container, processor: Processor, seed: u64) -> Self {
        Self {
            container,
            processor,
            seed,
            function_count: 400,
        }
    }

    /// Returns the old and the new build.
    pub fn build_pair(self) -> [Vec<u8>; 2] {
        [false, true].map(|is_new| {
            let sections = self.generate_sections(is_new);
            let mut file = match self.container {
                Container::Elf | Container::GoElf => self.encode_elf_header(&sections),
                Container::Pe => self.encode_pe_header(&sections),
                Container::MachO => self.encode_mach_o_header(&sections),
            };
            file.resize(HEADER_LEN, 0);
            file.extend(sections.into_iter().flat_map(|section| section.bytes));
            file
        })
    }

    fn generate_sections(self, is_new: bool) -> Vec<Section> {
        let random = &mut Rng::with_seed(self.seed);
        let get_edit_len = |number: usize| 8 * usize::from(is_new && number % EDIT_INTERVAL == 1);
        let mut strings = Vec::new();
        let mut string_addresses = Vec::new();
        let mut functions = vec![CODE];
        for number in 0..self.function_count {
            string_addresses.push(STRINGS + strings.len() as u32);
            strings.extend((0..15).map(|_| random.lowercase() as u8));
            strings.extend(b"appended"[..get_edit_len(number)].iter().chain(&[0]));
            let len = STATEMENT_COUNT * STATEMENT_LEN + get_edit_len(number);
            functions.push(functions[number] + len as u32);
        }
        let mut code = Vec::new();
        for number in 0..self.function_count {
            for _ in 0..STATEMENT_COUNT {
                let callee = functions[random.usize(..self.function_count)];
                let string = string_addresses[random.usize(..self.function_count)];
                code.extend(self.encode_statement(
                    CODE + code.len() as u32,
                    callee,
                    string,
                    random,
                ));
            }
            code.resize(code.len() + get_edit_len(number), 0xcc);
        }
        let base = match self.container {
            Container::Elf | Container::GoElf => 0,
            Container::Pe => PE_BASE,
            Container::MachO => MACH_O_BASE,
        };
        let pointers = (0..self.function_count).flat_map(|_| {
            let targets = [&functions, &string_addresses];
            targets.map(|targets| base + u64::from(targets[random.usize(..self.function_count)]))
        });
        let pointers = encode_longs(&pointers.collect::<Vec<_>>());
        let create_section = |name, address, bytes| Section {
            name,
            address,
            bytes,
        };
        let mut sections = vec![
            create_section(".text", CODE, code),
            create_section(".rdata", STRINGS, strings),
            create_section(".data", POINTERS, pointers),
        ];
        match self.container {
            Container::GoElf => sections.push(create_section(
                ".gopclntab",
                TABLES,
                encode_go_tables(&functions, &string_addresses, random),
            )),
            Container::Pe if self.processor == Processor::X86 => {
                let entries = functions
                    .array_windows()
                    .flat_map(|&[start, end]| encode_words(&[start, end, STRINGS]));
                sections.push(create_section(".pdata", TABLES, entries.collect()));
            }
            _ => {}
        }
        sections
    }

    /// Returns code at `address` that loads the address `string`, calls `callee`, and does random
    /// arithmetic.
    fn encode_statement(self, address: u32, callee: u32, string: u32, random: &mut Rng) -> Vec<u8> {
        if self.processor == Processor::X86 {
            let lea = [
                &b"\x48\x8d\x3d"[..],
                &(string - (address + 7)).to_le_bytes(),
            ]
            .concat();
            let call = [
                &b"\xe8"[..],
                &callee.wrapping_sub(address + 12).to_le_bytes(),
            ]
            .concat();
            let additions = (0..3).flat_map(|_| [0x48, 0x83, 0xc0, random.u8(0x40..0x80)]);
            return lea.into_iter().chain(call).chain(additions).collect();
        }
        let page_distance = (string >> 12) - (address >> 12);
        let adrp = 0x9000_0000 | (page_distance & 3) << 29 | page_distance >> 2 << 5;
        let add = 0x9100_0000 | (string & 0xfff) << 10;
        let call = 0x9400_0000 | callee.wrapping_sub(address + 8) >> 2 & 0x3ff_ffff;
        let moves = [(); 3].map(|()| 0xd280_0001 | random.u32(..0x1_0000) << 5);
        encode_words(&[[adrp, add, call], moves].concat())
    }

    /// Returns the file header, the section headers and their names.
    fn encode_elf_header(self, sections: &[Section]) -> Vec<u8> {
        let machine = if self.processor == Processor::X86 {
            62
        } else {
            183
        };
        let header_count = sections.len() as u32 + 2;
        let mut header = pad_name("\x7fELF\x02\x01\x01", 16);
        header.extend(encode_words(&[
            machine << 16 | 3,
            1,
            0,
            0,
            0,
            0,
            64,
            0,
            0,
            64,
            64 << 16,
        ]));
        header.extend(encode_words(&[(header_count - 1) << 16 | header_count]));
        header.extend([0; 64]);
        let mut names = vec![0];
        for (section, offset) in locate_sections(sections) {
            let flags = if section.address == CODE { 6 } else { 2 };
            let len = section.bytes.len() as u64;
            header.extend(encode_words(&[names.len() as u32, 1]));
            header.extend(encode_longs(&[
                flags,
                section.address.into(),
                offset.into(),
                len,
                0,
                8,
                0,
            ]));
            names.extend(section.name.bytes().chain([0]));
        }
        let names_offset = header.len() as u64 + 64;
        header.extend(encode_longs(&[
            3 << 32,
            0,
            0,
            names_offset,
            names.len() as u64,
            0,
            1,
            0,
        ]));
        [header, names].concat()
    }

    fn encode_pe_header(self, sections: &[Section]) -> Vec<u8> {
        const OPTIONAL_HEADER_LEN: u32 = 112;
        let machine = if self.processor == Processor::X86 {
            0x8664
        } else {
            0xaa64
        };
        let mut header = [pad_name("MZ", 60), encode_words(&[64]), pad_name("PE", 4)].concat();
        let section_count = sections.len() as u32;
        header.extend(encode_words(&[
            section_count << 16 | machine,
            0,
            0,
            0,
            0x22 << 16 | OPTIONAL_HEADER_LEN,
        ]));
        let mut optional_header = encode_longs(&[0x20b, 0, 0, PE_BASE]);
        optional_header.resize(OPTIONAL_HEADER_LEN as usize, 0);
        header.extend(optional_header);
        for (section, offset) in locate_sections(sections) {
            let flags = if section.address == CODE {
                0x6000_0020
            } else {
                0x4000_0040
            };
            let len = section.bytes.len() as u32;
            header.extend(pad_name(section.name, 8));
            header.extend(encode_words(&[
                len,
                section.address,
                len,
                offset,
                0,
                0,
                0,
                flags,
            ]));
        }
        header
    }

    fn encode_mach_o_header(self, sections: &[Section]) -> Vec<u8> {
        let cpu_type = if self.processor == Processor::X86 {
            0x100_0007
        } else {
            0x100_000c
        };
        let section_count = sections.len() as u32;
        let command_len = 72 + 80 * section_count;
        let file_len = locate_sections(sections)
            .last()
            .map(|(last, offset)| offset as usize + last.bytes.len());
        let mut header = encode_words(&[
            0xfeed_facf,
            cpu_type,
            0,
            2,
            1,
            command_len,
            0,
            0,
            0x19,
            command_len,
        ]);
        header.extend(pad_name("__TEXT", 16));
        header.extend(encode_longs(&[
            MACH_O_BASE,
            TABLES.into(),
            0,
            file_len.unwrap() as u64,
        ]));
        header.extend(encode_words(&[5, 5, section_count, 0]));
        for (section, offset) in locate_sections(sections) {
            let flags = if section.address == CODE {
                0x8000_0400
            } else {
                0
            };
            header.extend(pad_name(&section.name.replace('.', "__"), 16));
            header.extend(pad_name("__TEXT", 16));
            header.extend(encode_longs(&[
                MACH_O_BASE + u64::from(section.address),
                section.bytes.len() as u64,
            ]));
            header.extend(encode_words(&[offset, 0, 0, 0, flags, 0, 0, 0]));
        }
        header
    }
}

/// Returns each section with its offset in the file.
fn locate_sections(sections: &[Section]) -> impl Iterator<Item = (&Section, u32)> {
    sections.iter().scan(HEADER_LEN, |end, section| {
        let offset = *end as u32;
        *end += section.bytes.len();
        Some((section, offset))
    })
}

/// `functions` has the address of each function and the end of the last. The offsets of `strings`
/// serve as those of names and of tables of values.
fn encode_go_tables(functions: &[u32], strings: &[u32], random: &mut Rng) -> Vec<u8> {
    const DESCRIPTOR_LEN: usize = 48;
    let count = strings.len();
    let mut index = encode_longs(&[
        0x0801_0000_ffff_fff1,
        count as u64,
        0,
        CODE.into(),
        0,
        0,
        0,
        0,
        72,
    ]);
    let mut descriptors = Vec::new();
    for (number, function) in functions[..count].iter().enumerate() {
        let entry = function - CODE;
        let name = strings[number] - STRINGS;
        let values = [(); 4].map(|()| strings[random.usize(..count)] - STRINGS);
        let line = random.u32(..5000);
        index.extend(encode_words(&[
            entry,
            (8 * count + DESCRIPTOR_LEN * number) as u32,
        ]));
        descriptors.extend(encode_words(&[
            entry, name, 16, 0, values[0], values[1], values[2], 1, 0, line, 0, values[3],
        ]));
    }
    [index, descriptors].concat()
}
