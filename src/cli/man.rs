use std::io::{self, Write};

use clap_mangen::Man;

/// One page for all subcommands. The default layout would refer to a page for each, which nobody installs.
pub fn render_page(mut command: clap::Command) -> io::Result<Vec<u8>> {
    command = command.disable_help_subcommand(true);
    command.build();
    let (root_page, mut page) = (Man::new(command.clone()), Vec::new());
    let section_renderers = [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_options_section,
        Man::render_extra_section,
    ];
    section_renderers.iter().try_for_each(|render_section| render_section(&root_page, &mut page))?;
    for subcommand in command.get_subcommands() {
        let mut subcommand_page = Vec::new();
        Man::new(subcommand.clone()).render(&mut subcommand_page)?;
        let subcommand_page = String::from_utf8_lossy(&subcommand_page);
        let mut sections = subcommand_page.split("\n.SH ").skip(1).filter(|section| !section.starts_with("NAME"));
        writeln!(page, ".SH {}", subcommand.get_name().to_uppercase())?;
        sections.try_for_each(|section| writeln!(page, ".SS {}", section.trim_end()))?;
    }
    Ok(page)
}
