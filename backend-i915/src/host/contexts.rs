//! A context's parameters, and which engine a submission's flags select.

use super::Done;
use crate::uapi::*;

/// A parameter, and what it points to.
pub struct Setting {
    pub param: ContextParam,
    pub value: Vec<u8>,
    /// Those of an engine map, each whole.
    pub extensions: Vec<Vec<u8>>,
}

/// What `CONTEXT_CREATE_EXT` or `CONTEXT_SETPARAM` sets, as far as the tape has it.
pub fn settings(call: &Done) -> Vec<Setting> {
    let (params, values): (Vec<ContextParam>, Vec<u8>) = match call.id {
        Id::I915_GEM_CONTEXT_CREATE_EXT => (call.list(0), call.list(1)),
        Id::I915_GEM_CONTEXT_SETPARAM => (vec![call.before()], call.list(0)),
        _ => Default::default(),
    };
    let mut rest = &values[..];
    let read = |param: ContextParam| {
        let (value, mut extensions) = (rest.split_off(..param.size as usize)?, Vec::new());
        // The value of an engine map, and each extension, starts with the pointer to the next.
        let mut last = if param.param == context_param::ENGINES { value } else { &[] };
        while first::<u64>(last).is_some_and(|next| next != 0) {
            last = rest.split_off(..EngineExtension::read(|len| rest.get(..len))?.len)?;
            extensions.push(last.to_vec());
        }
        Some(Setting { param, value: value.to_vec(), extensions })
    };
    params.into_iter().take(MAX_CHAIN).map_while(read).collect()
}

/// What a submission runs on.
#[derive(Clone, Copy)]
pub struct Slot {
    pub class: u16,
    /// How many batches each submission has.
    pub width: usize,
}

impl Slot {
    /// The engine that a ring stands for in a context with no engine map.
    pub fn of_ring(ring: u64) -> Slot {
        let class = match ring {
            ring::BLT => engine_class::COPY,
            ring::BSD => engine_class::VIDEO,
            ring::VEBOX => engine_class::VIDEO_ENHANCE,
            _ => engine_class::RENDER,
        };
        Slot { class, width: 1 }
    }

    pub fn ring(self) -> u64 {
        match self.class {
            engine_class::COPY => ring::BLT,
            engine_class::VIDEO => ring::BSD,
            engine_class::VIDEO_ENHANCE => ring::VEBOX,
            _ => ring::RENDER,
        }
    }

    pub fn class_name(self) -> &'static str {
        let names = ["render", "copy", "video", "video_enhance", "compute"];
        names.get(usize::from(self.class)).unwrap_or(&"unknown")
    }
}

impl Setting {
    pub fn engine_map(&self) -> Option<Vec<Slot>> {
        let engines = self.value.get(8..).filter(|_| self.param.param == context_param::ENGINES)?;
        let slot = |engine: Engine, width| Slot { class: engine.engine_class, width };
        let mut map: Vec<_> = items(engines).map(|engine| slot(engine, 1)).collect();
        for bytes in &self.extensions {
            let extension = EngineExtension::read(|len| bytes.get(..len))?;
            if let Some((index, width)) = extension.fills
                && let Some(engine) = first(&bytes[extension.fixed_len..])
                && let Some(filled) = map.get_mut(index)
            {
                *filled = slot(engine, width);
            }
        }
        Some(map)
    }
}
