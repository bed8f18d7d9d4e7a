//! Checking many values that share rows, in time that does not grow with what they share.

use super::value_row::ValueRow;
use super::values::Values;
use crate::Result;
use crate::format::filing;
use crate::format::seal::Sealer;
use crate::format::tail::OpenEnd;

impl Values {
    /// Fails where `write` would, but looks at each patch only once for all that rest on it.
    pub(super) fn check(
        &self,
        channel: &str,
        filed: i64,
        mut sealer: Option<&mut Sealer>,
    ) -> Result<()> {
        // Damage further back may lie in text that this value does not use.
        if self
            .check_links(channel, filed, sealer.as_deref_mut())
            .is_err()
        {
            self.write(channel, filed, sealer, &mut Vec::new())?;
            self.named(channel, filed)?.sound.set(true);
        }
        Ok(())
    }

    fn check_value(
        &self,
        channel: &str,
        row: &ValueRow,
        sealer: Option<&mut Sealer>,
    ) -> Result<()> {
        let base = row.base.and_then(|base| self.get(channel, base));
        let extended = (base.filter(|_| sealer.is_none()))
            .and_then(|base| base.open_end.take())
            .and_then(|end| end.extend(row.text(), row.digest.as_ref()?));
        let open_end = match extended {
            Some(end) => Some(end),
            None => {
                let mut text = Vec::new();
                let value = self.write(channel, row.filed, sealer, &mut text)?;
                row.window.set(value.window);
                let is_tail = base.is_some() && row.frame().is_none();
                is_tail.then(|| OpenEnd::of(&text))
            }
        };
        row.open_end.set(open_end.map(Box::new));
        row.sound.set(true);
        Ok(())
    }

    fn check_links(
        &self,
        channel: &str,
        filed: i64,
        mut sealer: Option<&mut Sealer>,
    ) -> Result<()> {
        let chain = self.chain(channel, filed, |row| row.sound.get())?;
        // Only a frame can be checked by itself. Other rows are checked by the value that they make.
        let framed = chain
            .iter()
            .rposition(|row| row.frame().is_none() || row.base.is_none());
        let anchor = framed.unwrap_or(0);
        let (first, links) = (chain[anchor], chain[anchor..].windows(2));
        let needs_window = !filing::is_mirrored(filed) && links.len() > 0;
        // An earlier branch from this row may have taken its window.
        let mut window = first.window.take();
        if !first.sound.get() || needs_window && window.is_none() {
            self.check_value(channel, first, sealer.as_deref_mut())?;
            window = first.window.take();
        }
        for link in links {
            let packed = link[1].open(Some(link[0]), sealer.as_deref_mut())?;
            if let Some((window, packed)) = window.as_mut().zip(packed) {
                let patch = window.unpack(packed)?;
                window.push(&patch);
            }
            link[1].sound.set(true);
        }
        chain[chain.len() - 1].window.set(window);
        Ok(())
    }
}
